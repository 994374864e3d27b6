"""Hands out the cache's pages, and finds those that already hold the start of a text."""

from __future__ import annotations

import bisect
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

Ids = tuple[int, ...]


@dataclass(eq=False, slots=True)
class PrefixNode:
    """A page that no step will write again, in a tree of texts. Only a full one has children."""

    page: int
    ids: Ids
    parent: PrefixNode | None
    salt: str = ""
    """Of a root, which has no page."""
    users: int = 0
    children: dict[Ids, PrefixNode] = field(default_factory=dict)
    order: list[Ids] = field(default_factory=list)
    """The children's ids, sorted, so that the nearest to a text are its neighbours."""


@dataclass(slots=True)
class Table:
    """The pages of one sequence: first those in the tree, and then its own."""

    last: PrefixNode
    """The last one in the tree, or the root."""
    pages: list[int]
    shared: int
    """How many are in the tree."""
    length: int
    """The tokens that they hold, once queued steps have run."""


def _common(first: Ids, second: Ids) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))


class PagePool:
    """A page is free, a sequence's own, or in the tree. There it stays after its last user has
    gone, until it is the longest unused and another is needed.

    Steps and copies run in the order in which they are queued, so a page may be shared once its
    writes are queued, and handed out again while reads of it are.
    """

    def __init__(
        self, count: int, size: int, rewinds: bool, copy: Callable[[int, int], None]
    ) -> None:
        """Without `rewinds`, a page holds a recurrent state that serves only to go on from its end."""
        self.count, self.size = count, size
        self._rewinds, self._copy = rewinds, copy
        self.clear()

    def clear(self) -> None:
        """Forgets every text and table."""
        self._free = list(reversed(range(self.count)))
        self._roots: dict[str, PrefixNode] = {}
        self._idle: OrderedDict[PrefixNode, None] = OrderedDict()
        """The longest unused first. A child always comes before its parent."""

    @property
    def available(self) -> int:
        return len(self._free) + len(self._idle)

    @property
    def idle(self) -> int:
        return len(self._idle)

    def _take(self) -> int:
        if self._free:
            return self._free.pop()
        node, _ = self._idle.popitem(last=False)
        parent = node.parent
        assert parent is not None and not node.children
        del parent.children[node.ids]
        del parent.order[bisect.bisect_left(parent.order, node.ids)]
        self._prune(parent)
        return node.page

    def _prune(self, node: PrefixNode) -> None:
        if node.parent is None and not node.children and not node.users:
            del self._roots[node.salt]

    def _use(self, node: PrefixNode) -> None:
        node.users += 1
        self._idle.pop(node, None)

    def _nearest(self, parent: PrefixNode, ids: Ids) -> tuple[PrefixNode | None, int]:
        """The child that holds the most of the start of `ids`, and how many tokens that is."""
        if self._rewinds:
            at = bisect.bisect_left(parent.order, ids)
            found = [(_common(key, ids), key) for key in parent.order[max(at - 1, 0) : at + 1]]
        else:
            found = [(n, ids[:n]) for n in range(1, len(ids) + 1) if ids[:n] in parent.children]
        count, key = max(found, default=(0, ()))
        return (parent.children[key], count) if count else (None, 0)

    def find(self, salt: str, ids: Sequence[int]) -> list[PrefixNode]:
        """The root for `salt`, and then the full pages that `ids` start with."""
        path = [self._roots.get(salt) or PrefixNode(-1, (), None, salt)]
        for end in range(self.size, len(ids) + 1, self.size):
            if (child := path[-1].children.get(tuple(ids[end - self.size : end]))) is None:
                break
            path.append(child)
        return path

    def cost(self, path: Sequence[PrefixNode], tokens: int) -> int:
        """How many available pages a table of `tokens` would take."""
        return -(-tokens // self.size) - sum(node.users > 0 for node in path[1:])

    def open(self, path: Sequence[PrefixNode], ids: Sequence[int], tokens: int) -> Table:
        """A table with room for `tokens`, which are more than `ids`. It holds as many of those as
        the cache does. `path` is what `find` has just given for them."""
        self._roots[path[0].salt] = path[0]
        for node in path:
            self._use(node)
        shared = len(path) - 1
        table = Table(path[-1], [node.page for node in path[1:]], shared, shared * self.size)
        source, count = self._nearest(path[-1], tuple(ids[table.length : table.length + self.size]))
        self.grow(table, tokens)
        if source is not None:
            # If it was evicted just now, it still holds its tokens.
            if source.page != table.pages[shared]:
                self._copy(source.page, table.pages[shared])
            table.length += count
        return table

    def lack(self, table: Table, tokens: int) -> int:
        """How many more pages the table needs for `tokens`."""
        return max(-(-tokens // self.size) - len(table.pages), 0)

    def grow(self, table: Table, tokens: int) -> None:
        table.pages += [self._take() for _ in range(self.lack(table, tokens))]

    def _add(self, parent: PrefixNode, ids: Ids, page: int) -> PrefixNode:
        node = parent.children[ids] = PrefixNode(page, ids, parent)
        bisect.insort(parent.order, ids)
        return node

    def share(self, table: Table, ids: Sequence[int]) -> None:
        """Puts the table's full pages in the tree, as far as `ids` say what they hold."""
        while (end := (table.shared + 1) * self.size) <= min(table.length, len(ids)):
            key, page = tuple(ids[end - self.size : end]), table.pages[table.shared]
            if (node := table.last.children.get(key)) is None:
                node = self._add(table.last, key, page)
            else:
                self._free.append(page)
                table.pages[table.shared] = node.page
            self._use(node)
            table.last, table.shared = node, table.shared + 1

    def _tail(self, table: Table, ids: Sequence[int]) -> Ids:
        """What the first of its own pages holds, if that is known and the tree lacks it."""
        self.share(table, ids)
        tail = tuple(ids[table.shared * self.size : table.length])
        usable = self._rewinds or table.length <= len(ids)
        return tail if usable and self._nearest(table.last, tail)[1] < len(tail) else ()

    def snapshot(self, table: Table, ids: Sequence[int]) -> None:
        """Shares all that the table holds, with a copy of its last page if one is to spare."""
        if (tail := self._tail(table, ids)) and self.available:
            page = self._take()
            self._copy(table.pages[table.shared], page)
            self._idle[self._add(table.last, tail, page)] = None

    def close(self, table: Table, ids: Sequence[int]) -> None:
        """Makes its pages available. What they hold of `ids` can be found until they are taken."""
        tail = self._tail(table, ids)
        own = table.pages[table.shared :]
        if tail:
            self._idle[self._add(table.last, tail, own.pop(0))] = None
        self._free += reversed(own)
        node = table.last
        while node.parent is not None:
            node.users -= 1
            if not node.users:
                self._idle[node] = None
            node = node.parent
        node.users -= 1
        self._prune(node)
