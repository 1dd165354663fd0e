"""The compiled kernels that score and re-rank items.

structures    the named tuples and bit flags that the kernels share
formula       a model's score as expression trees
printer       prints those trees into the templates
recommend     the list kernel: accumulate.template and recommend.template, which call `sessions`, `candidates`
              and `reranking`
cold_start    merges cold-start items into finished lists
score_pairs   the pair kernel: accumulate.template and score_pairs.template
"""
