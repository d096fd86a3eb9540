-- The source that each write was made for. It is null in a write by an earlier release.
ALTER TABLE commits ADD COLUMN source TEXT;

-- What the latest writes did to contributions, where the change log does not tell. The columns are the log's.
CREATE TABLE touches (
    revision   BIGINT NOT NULL,
    part       BIGINT NOT NULL,
    store      TEXT COLLATE "C" NOT NULL,
    at         BIGINT NOT NULL,
    types      TEXT COLLATE "C" NOT NULL,
    lines      TEXT NOT NULL,
    author     TEXT NOT NULL,
    credential TEXT NOT NULL,
    PRIMARY KEY (revision, part)
);

-- The claims of a large write that has committed, a few hundred tuples to a row, until they are moved to their table.
-- A row is named by the last of its tuples.
CREATE TABLE backlog (
    store    TEXT COLLATE "C" NOT NULL,
    object   TEXT COLLATE "C" NOT NULL,
    relation TEXT COLLATE "C" NOT NULL,
    subject  TEXT COLLATE "C" NOT NULL,
    source   TEXT COLLATE "C" NOT NULL,
    at       BIGINT NOT NULL,
    packed   TEXT NOT NULL,
    PRIMARY KEY (store, object, relation, subject)
);
-- Compressing either would slow a large write.
ALTER TABLE touches ALTER COLUMN lines SET STORAGE EXTERNAL;
ALTER TABLE backlog ALTER COLUMN packed SET STORAGE EXTERNAL;

-- A replica of an earlier release may still be running. It does not read the backlog, which could therefore undo its write.
CREATE FUNCTION refuse_write_past_backlog() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF EXISTS (SELECT FROM backlog) THEN
        RAISE 'a newer toolgate is finishing a large write: try again in a minute, and upgrade this replica';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER earlier_release BEFORE INSERT ON commits FOR EACH ROW WHEN (NEW.source IS NULL) EXECUTE FUNCTION refuse_write_past_backlog();
