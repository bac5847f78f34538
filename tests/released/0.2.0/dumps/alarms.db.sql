BEGIN TRANSACTION;
CREATE TABLE alarms (id INTEGER PRIMARY KEY, open INTEGER NOT NULL, body TEXT NOT NULL);
INSERT INTO "alarms" VALUES(1,1,'{"id":1,"kind":"door","key":"door:1","state":"raised","text":"Example Resident One (tag 1) left by the exit garden.","tag":1,"unknown":false,"zone":"Zone_A","room":"Bedroom 1","runner_up":"Corridor","located_by":"model","settled_ms":1767600104000,"presses":2,"causes":[],"raised_ms":1798791710161,"notified":false,"acknowledged_by":null,"closed_by":null,"outcome":null}');
INSERT INTO "alarms" VALUES(2,1,'{"id":2,"kind":"button","key":"button:2","state":"raised","text":"Example Resident Two (tag 2) called for help.","tag":2,"unknown":false,"zone":"Zone_A","room":"Bedroom 1","runner_up":null,"located_by":"rule","settled_ms":1798791711383,"presses":2,"causes":[],"raised_ms":1798791711383,"notified":false,"acknowledged_by":null,"closed_by":null,"outcome":null}');
INSERT INTO "alarms" VALUES(3,1,'{"id":3,"kind":"button","key":"button:3","state":"acknowledged","text":"Tag 3 called for help.","tag":3,"unknown":true,"zone":"Zone_A","room":"Bedroom 1","runner_up":null,"located_by":"rule","settled_ms":1798791711383,"presses":1,"causes":[],"raised_ms":1798791711383,"notified":false,"acknowledged_by":"Example Nurse","closed_by":null,"outcome":null}');
INSERT INTO "alarms" VALUES(4,0,'{"id":4,"kind":"button","key":"button:4","state":"closed","text":"Tag 4 called for help.","tag":4,"unknown":true,"zone":"Zone_A","room":"Bedroom 1","runner_up":null,"located_by":"rule","settled_ms":1798791711383,"presses":1,"causes":[],"raised_ms":1798791711383,"notified":false,"acknowledged_by":null,"closed_by":"Example Nurse","outcome":"real"}');
INSERT INTO "alarms" VALUES(5,0,'{"id":5,"kind":"fall","key":"fall:2","state":"closed","text":"Example Resident Two (tag 2) may have fallen.","tag":2,"unknown":false,"zone":"Zone_A","room":"Bedroom 1","runner_up":null,"located_by":"rule","settled_ms":1798791711383,"presses":1,"causes":[["Zone_A",1767600005648]],"raised_ms":1798791712235,"notified":false,"acknowledged_by":null,"closed_by":"Example Nurse","outcome":"real"}');
INSERT INTO "alarms" VALUES(6,1,'{"id":6,"kind":"vitals","key":"vitals:ICU.MICU:sim-1","state":"raised","text":"Patient sim-1 is at raised risk of sepsis.","tag":null,"unknown":false,"zone":"ICU","room":"ICU.MICU","runner_up":null,"located_by":null,"settled_ms":null,"presses":1,"causes":[["ICU.MICU",1798790400000]],"raised_ms":1798791714045,"notified":false,"acknowledged_by":null,"closed_by":null,"outcome":null}');
CREATE TABLE audit (
        id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, alarm INTEGER NOT NULL, kind TEXT NOT NULL, tag INTEGER,
        event TEXT NOT NULL, person TEXT NOT NULL, zone TEXT, room TEXT, outcome TEXT, detail TEXT NOT NULL
    );
INSERT INTO "audit" VALUES(1,1798791710161,1,'door',1,'raised','bridge','Zone_B','Corridor',NULL,'Example Resident One (tag 1) left by the exit garden.');
INSERT INTO "audit" VALUES(2,1798791710161,1,'door',1,'repeated','bridge','Zone_B','Corridor',NULL,'2 times');
INSERT INTO "audit" VALUES(3,1798791711383,2,'button',2,'raised','bridge','Zone_A','Bedroom 1',NULL,'Example Resident Two (tag 2) called for help.');
INSERT INTO "audit" VALUES(4,1798791711383,3,'button',3,'raised','bridge','Zone_A','Bedroom 1',NULL,'Tag 3 called for help.');
INSERT INTO "audit" VALUES(5,1798791711383,4,'button',4,'raised','bridge','Zone_A','Bedroom 1',NULL,'Tag 4 called for help.');
INSERT INTO "audit" VALUES(6,1798791711383,2,'button',2,'repeated','bridge','Zone_A','Bedroom 1',NULL,'2 times');
INSERT INTO "audit" VALUES(7,1798791712235,5,'fall',2,'raised','bridge','Zone_A','Bedroom 1',NULL,'Example Resident Two (tag 2) may have fallen.');
INSERT INTO "audit" VALUES(8,1798791714045,6,'vitals',NULL,'raised','bridge','ICU','ICU.MICU',NULL,'Patient sim-1 is at raised risk of sepsis.');
INSERT INTO "audit" VALUES(9,1798791719447,3,'button',3,'acknowledged','Example Nurse','Zone_A','Bedroom 1',NULL,'');
INSERT INTO "audit" VALUES(10,1798791720256,4,'button',4,'closed','Example Nurse','Zone_A','Bedroom 1','real','Found in Bathroom. An example note.');
INSERT INTO "audit" VALUES(11,1798791720963,5,'fall',2,'closed','Example Nurse','Zone_A','Bedroom 1','real','');
INSERT INTO "audit" VALUES(12,1798791725381,1,'door',1,'moved','bridge','Zone_A','Bedroom 1',NULL,'to Bedroom 1, or possibly Corridor, by the model');
CREATE TABLE memory (
        subject TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, key)
    ) WITHOUT ROWID
    ;
INSERT INTO "memory" VALUES('advisories','fall:2','[1767600005648]');
INSERT INTO "memory" VALUES('advisories','vitals:ICU.MICU:sim-1','[1798790400000]');
INSERT INTO "memory" VALUES('devices','anchor:ANCHOR_A','true');
INSERT INTO "memory" VALUES('devices','gateway:gateway','true');
INSERT INTO "memory" VALUES('devices','node:ICU.MICU','true');
INSERT INTO "memory" VALUES('devices','node:Zone_A','true');
INSERT INTO "memory" VALUES('devices','node:Zone_B','true');
INSERT INTO "memory" VALUES('devices','node:Zone_C','true');
INSERT INTO "memory" VALUES('devices','wearable:2','true');
INSERT INTO "memory" VALUES('presses','2','[[5, true], [6, false]]');
INSERT INTO "memory" VALUES('presses','3','[[5, false]]');
INSERT INTO "memory" VALUES('presses','4','[[5, false]]');
INSERT INTO "memory" VALUES('sides','garden:1','true');
CREATE INDEX open_alarms ON alarms (id) WHERE open;
COMMIT;
PRAGMA user_version = 1;
