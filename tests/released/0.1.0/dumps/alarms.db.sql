BEGIN TRANSACTION;
CREATE TABLE alarms (id INTEGER PRIMARY KEY, open INTEGER NOT NULL, body TEXT NOT NULL);
INSERT INTO "alarms" VALUES(1,0,'{"id":1,"kind":"button","key":"button:1","state":"closed","text":"Tag 1 called for help.","tag":1,"unknown":false,"zone":"Zone_A","room":"Bedroom 1","runner_up":null,"located_by":"rule","settled_ms":1767600003000,"presses":1,"raised_ms":1767600003000,"notified":false,"acknowledged_by":null,"closed_by":"night nurse","outcome":"real"}');
INSERT INTO "alarms" VALUES(2,1,'{"id":2,"kind":"button","key":"button:2","state":"raised","text":"Tag 2 called for help.","tag":2,"unknown":false,"zone":"Zone_A","room":"Bedroom 1","runner_up":null,"located_by":"rule","settled_ms":1767600004000,"presses":1,"raised_ms":1767600004000,"notified":false,"acknowledged_by":null,"closed_by":null,"outcome":null}');
CREATE TABLE audit (
        id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, alarm INTEGER NOT NULL, kind TEXT NOT NULL, tag INTEGER,
        event TEXT NOT NULL, person TEXT NOT NULL, zone TEXT, room TEXT, outcome TEXT, detail TEXT NOT NULL
    );
INSERT INTO "audit" VALUES(1,1767600003000,1,'button',1,'raised','bridge','Zone_A','Bedroom 1',NULL,'Tag 1 called for help.');
INSERT INTO "audit" VALUES(2,1767600003000,1,'button',1,'closed','night nurse','Zone_A','Bedroom 1','real','');
INSERT INTO "audit" VALUES(3,1767600004000,2,'button',2,'raised','bridge','Zone_A','Bedroom 1',NULL,'Tag 2 called for help.');
CREATE TABLE memory (
        subject TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, key)
    ) WITHOUT ROWID
    ;
INSERT INTO "memory" VALUES('devices','tag:1','true');
INSERT INTO "memory" VALUES('devices','tag:2','true');
INSERT INTO "memory" VALUES('presses','1','[[1, false]]');
INSERT INTO "memory" VALUES('presses','2','[[1, false]]');
CREATE INDEX open_alarms ON alarms (id) WHERE open;
COMMIT;
PRAGMA user_version = 1;
