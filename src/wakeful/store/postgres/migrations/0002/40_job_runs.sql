-- The latest resume that was made from this one, as from a preview.
ALTER TABLE wakeful_jobs ADD COLUMN run_id text;

-- Which run of a schedule is calling its job. A row counts only while that run's call is leased under the fence.
CREATE TABLE wakeful_running_jobs (
    schedule text COLLATE "C" NOT NULL PRIMARY KEY,
    instance_id text COLLATE "C" NOT NULL,
    fence bigint NOT NULL
);
