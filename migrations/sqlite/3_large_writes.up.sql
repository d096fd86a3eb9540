-- The source that each write was made for. It is null in a write by an earlier release.
ALTER TABLE commits ADD COLUMN source TEXT;

-- What the latest writes did to contributions, where the change log does not tell. The columns are the log's.
CREATE TABLE touches (
    revision   INTEGER NOT NULL,
    part       INTEGER NOT NULL,
    store      TEXT NOT NULL,
    at         INTEGER NOT NULL,
    types      TEXT NOT NULL,
    lines      TEXT NOT NULL,
    author     TEXT NOT NULL,
    credential TEXT NOT NULL,
    PRIMARY KEY (revision, part)
);

-- The claims of a large write that has committed, a few hundred tuples to a row, until they are moved to their table.
-- A row is named by the last of its tuples.
CREATE TABLE backlog (
    store    TEXT NOT NULL,
    object   TEXT NOT NULL,
    relation TEXT NOT NULL,
    subject  TEXT NOT NULL,
    source   TEXT NOT NULL,
    at       INTEGER NOT NULL,
    packed   TEXT NOT NULL,
    PRIMARY KEY (store, object, relation, subject)
);
