-- The history is paged by type, by outcome or by both.
CREATE INDEX events_by_type ON events (type, disposition);
CREATE INDEX events_by_disposition ON events (disposition);
CREATE INDEX active_waits_by_age ON waits (seq) WHERE state = 'active';

-- An arrival keeps the outcome of a delivery that failed, whose own record is pruned sooner.
ALTER TABLE arrivals ADD COLUMN failure TEXT;
UPDATE arrivals SET state = 'failed', failure = outcome FROM deliveries
  WHERE id = delivery AND outcome NOT IN ('delivered', 'digested');
CREATE INDEX failed_arrivals ON arrivals (event) WHERE state = 'failed';

CREATE TRIGGER fail_sent_arrivals AFTER UPDATE OF outcome ON deliveries
  WHEN new.sender = 'events' AND new.outcome NOT IN ('delivered', 'digested') BEGIN
  UPDATE arrivals SET state = 'failed', failure = new.outcome WHERE delivery = new.id;
END;
