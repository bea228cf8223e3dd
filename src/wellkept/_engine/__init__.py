"""Entries and transactions: what every form of memory is built on.

A store holds spaces (`store`), which `directory` lists, and has a `format`. A space holds entries (`entry`) in
rows (`rows`), and has one `head` row. Read it through a `snapshot`, and change it through a `transaction`, which
the `writer` commits.
"""
