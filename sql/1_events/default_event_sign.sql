-- The default sign of an event type, from its name: 0 for an impression, -1 for negative feedback, and otherwise 1.
--
-- Case and separators are ignored, and so is a noun around the verb: `Product Removed` and `removeFromCart` both match.
-- The whole name must match, so `return_visit` and `skip_intro` are positive.
CREATE OR REPLACE MACRO cf_work.default_event_sign(event_name) AS
CASE
    WHEN regexp_full_match(
        regexp_replace(lower(event_name), '[[:space:][:punct:]]', '', 'g'),
        '(user|product|item|article|video|track|song|content|post|ad|banner|promo|promotion|rec|recommendation'
        || '|list|feed|search|view|viewable|page)*s?'
        || '(impr?|impress(ion|ed)?|shown|displayed|served|expos(ed?|ure)|inview|(no|not|non|un)click(ed)?'
        || '|viewitemlist|productlistviewed|viewpromotion|promotionviewed)'
        || '(product|item|article|video|content|event)?s?'
    ) THEN 0
    WHEN regexp_full_match(
        regexp_replace(lower(event_name), '[[:space:][:punct:]]', '', 'g'),
        '(user|product|item|article|video|movie|track|song|content|post|order|purchase|transaction|payment|full|partial(ly)?'
        || '|cart|basket|bag|(wish|watch|play)list|favou?rite|bookmark|like)*s?'
        || '(remov(ed?|al)|deleted?|refund(ed)?|return(ed)?|cancel(l?ed|l?ation)?|chargeback'
        || '|disliked?|hated?|thumbs?down|downvoted?|voted?down|swiped?left|notinterested|negative(feedback)?'
        || '|hide|hidden|dismiss(ed)?|skip(ped)?|block(ed)?|reject(ed)?|reported'
        || '|un(liked?|favou?rited?|follow(ed)?|subscribed?|saved?|bookmark(ed)?|cart|wish(list)?))'
        || '(from|shopping|product|item|article|video|movie|track|song|content|post|order|purchase|transaction'
        || '|cart|basket|bag|(wish|watch|play|my)?list|library|favou?rite|bookmark|like|event|created|issued|requested)*s?'
    ) THEN -1
    ELSE 1
END;
