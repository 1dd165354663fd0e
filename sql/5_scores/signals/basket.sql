-- One row per history item, weighted as in the signal `cart`. basket_similarity.sql defines the neighbor table.
CREATE OR REPLACE MACRO basket_signal(history) AS TABLE
SELECT *, in_session / greatest(session_items, 1) AS amount
FROM query_table(history);

COMMENT ON MACRO TABLE basket_signal IS
'Items chosen together with those in the session or cart. The neighbors come from basket_similarity.
Signal: through=basket, needs=sessions.baskets, offered=sessions.';
