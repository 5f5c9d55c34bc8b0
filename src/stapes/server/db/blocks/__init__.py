"""Plain digests, packed into blocks in which they take a third of the room.

A clip is either a row of `clips` or in a block, under the same id. `db.clip_search` reads both.
"""
