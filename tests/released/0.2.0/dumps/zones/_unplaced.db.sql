BEGIN TRANSACTION;
CREATE TABLE advisories (id TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE clips (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, samples BLOB NOT NULL, PRIMARY KEY (tag, time_ms)
    );
CREATE TABLE hours (
        patient TEXT NOT NULL COLLATE NOCASE, hour INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (patient, hour)
    ) WITHOUT ROWID
    ;
CREATE TABLE labels (
        tag INTEGER NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL,
        room TEXT NOT NULL, walk TEXT NOT NULL, entered_ms INTEGER NOT NULL,
        PRIMARY KEY (tag, start_ms, end_ms)
    ) WITHOUT ROWID
    ;
CREATE TABLE patients (
        id TEXT PRIMARY KEY COLLATE NOCASE, age REAL, male INTEGER, bed TEXT, bed_ms INTEGER NOT NULL DEFAULT 0,
        sepsis INTEGER, onset_ms INTEGER, outcome_ms INTEGER NOT NULL DEFAULT 0,
        heard_ms INTEGER NOT NULL, latest_ms INTEGER NOT NULL DEFAULT 0, discharged_ms INTEGER NOT NULL DEFAULT 0,
        urgent_hour INTEGER
    ) WITHOUT ROWID;
CREATE TABLE verdicts (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, fall INTEGER NOT NULL, entered_ms INTEGER NOT NULL,
        PRIMARY KEY (tag, time_ms)
    ) WITHOUT ROWID;
CREATE TABLE windows (
        time_ms INTEGER NOT NULL, tag INTEGER NOT NULL, zone TEXT NOT NULL, anchor TEXT NOT NULL,
        rssi_dbm REAL, seq INTEGER, status INTEGER NOT NULL, readings TEXT NOT NULL, dead TEXT NOT NULL,
        own INTEGER NOT NULL,
        PRIMARY KEY (tag, time_ms, status, anchor)
    ) WITHOUT ROWID;
INSERT INTO "windows" VALUES(1767600000000,9,'Annexe','SPARE',-50.0,NULL,0,'[]','[]',1);
COMMIT;
PRAGMA user_version = 2;
