"""Distributed Map. It may import executions and the layers below them.

calls       what the parent execution sends
entity      the Map Run, which tracks its `children` and sends `commands` through the outbox
paging      items become children's inputs
gathering   children's outcomes become `results`
records     how it is stored, for `reading` and `removal`
fences      a late commit cannot undo a removal
"""
