"""The compiled engine: a self-join, a GROUP BY with sums, and a top K, run as one Numba kernel.

The modules, in the order in which a query passes through them:

    plan_parser   reads DuckDB's plan of the query as an `Aggregation` of `expression` trees
    join_writer   prints those trees into kernel.template, with the printer of `codegen`
    join_job      lays the join out as `csr` matrices, and calls the kernel for a block of rows
    top_pairs     runs the blocks on one of the `executors`, and yields each row's top K pairs

`jit`, `intrinsics`, `top_k` and `sorting` are also the building blocks of other packages' kernels.
"""
