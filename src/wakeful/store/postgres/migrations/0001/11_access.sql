-- `password` is an argon2 hash. A technical user has none.
CREATE TABLE wakeful_users (
    name text COLLATE "C" NOT NULL PRIMARY KEY,
    role text NOT NULL,
    password text,
    created_at bigint NOT NULL
);

-- API tokens, logins and one-time links, by the SHA-256 of their secret. The link for the first admin has no owner.
CREATE TABLE wakeful_credentials (
    digest text COLLATE "C" NOT NULL PRIMARY KEY,
    kind text NOT NULL,
    owner text COLLATE "C" NOT NULL,
    label text NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint
);
CREATE INDEX wakeful_credentials_by_owner ON wakeful_credentials (owner, kind, created_at);

-- A row is written before its change is made, and gets its outcome afterwards.
CREATE TABLE wakeful_audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time bigint NOT NULL,
    author text COLLATE "C" NOT NULL,
    action text NOT NULL,
    target text COLLATE "C" NOT NULL,
    detail text NOT NULL,
    outcome text
);
CREATE INDEX wakeful_audit_by_author ON wakeful_audit (author, id);
CREATE INDEX wakeful_audit_by_target ON wakeful_audit (target, id);
