-- A row for each service that is `held` or `releasing`, or still `open` with failures since its last success.
-- `course` is JSON, and `revision` guards every change.
CREATE TABLE wakeful_holds (
    service text COLLATE "C" NOT NULL PRIMARY KEY,
    state text NOT NULL,
    since bigint NOT NULL,
    held_by text,
    reason text NOT NULL,
    course text NOT NULL DEFAULT '{}',
    revision bigint NOT NULL DEFAULT 0
);

-- It grows when a hold takes the call as a probe or resumes it, which its tries do not show.
ALTER TABLE wakeful_work ADD COLUMN marks integer NOT NULL DEFAULT 0;

CREATE INDEX wakeful_incidents_of_outage ON wakeful_incidents (service, cause, instance_id, number) WHERE NOT needs_person;
