-- `password` is an argon2 hash. A technical user has none.
CREATE TABLE wakeful_users (
    name TEXT NOT NULL PRIMARY KEY,
    role TEXT NOT NULL,
    password TEXT,
    created_at INTEGER NOT NULL
);

-- API tokens, logins and one-time links, by the SHA-256 of their secret. The link for the first admin has no owner.
CREATE TABLE wakeful_credentials (
    digest TEXT NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    owner TEXT NOT NULL,
    label TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
);
CREATE INDEX wakeful_credentials_by_owner ON wakeful_credentials (owner, kind, created_at);

-- A row is written before its change is made, and gets its outcome afterwards.
CREATE TABLE wakeful_audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    detail TEXT NOT NULL,
    outcome TEXT
);
CREATE INDEX wakeful_audit_by_author ON wakeful_audit (author, id);
CREATE INDEX wakeful_audit_by_target ON wakeful_audit (target, id);
