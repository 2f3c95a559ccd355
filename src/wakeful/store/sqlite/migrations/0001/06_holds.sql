-- A row for each service that is `held` or `releasing`, or still `open` with failures since its last success.
-- `course` is JSON, and `revision` guards every change.
CREATE TABLE wakeful_holds (
    service TEXT NOT NULL PRIMARY KEY,
    state TEXT NOT NULL,
    since INTEGER NOT NULL,
    held_by TEXT,
    reason TEXT NOT NULL,
    course TEXT NOT NULL DEFAULT '{}',
    revision INTEGER NOT NULL DEFAULT 0
);

-- It grows when a hold takes the call as a probe or resumes it, which its tries do not show.
ALTER TABLE wakeful_work ADD COLUMN marks INTEGER NOT NULL DEFAULT 0;

CREATE INDEX wakeful_incidents_of_outage ON wakeful_incidents (service, cause, instance_id, number) WHERE NOT needs_person;
