-- The SQL expression for an item's boost factor: the product of the factors in `boosts` whose conditions it matches.
--
-- `boosts` maps SQL conditions to factors. The product is clamped to the range 1e-6 to 1e6.
CREATE OR REPLACE MACRO cf_work.boost_product(boosts) AS
'least(greatest(1::DOUBLE' || concat_ws('', list_aggregate(list_transform(
    map_entries(boosts::MAP (VARCHAR, DOUBLE)),
    lambda entry: CASE
        WHEN entry['value'] BETWEEN 1e-6 AND 1e6
            THEN ' * CASE WHEN (' || entry['key'] || chr(10) || ') THEN '''
            || entry['value'] || '''::DOUBLE ELSE 1 END'
        ELSE error('The factor of a boost must be a number from 0.000001 to 1000000.')
    END
), 'string_agg', '')) || ', 1e-6), 1e6)';
