CREATE TABLE wakeful_holds (
    service text COLLATE "C" NOT NULL PRIMARY KEY,
    state text NOT NULL,
    since bigint NOT NULL,
    held_by text,
    reason text NOT NULL
);
