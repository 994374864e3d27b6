"""Against a model of the cache in which each place holds the whole text that led to it."""

import random

import pytest

from metalcore.llm.batching.pages import PagePool

SIZE = 4


class Cache:
    def __init__(self, count, rewinds):
        self.places = [[None] * SIZE for _ in range(count)]
        self.states = [None] * count
        self.rewinds = rewinds
        self.pages = PagePool(count, SIZE, rewinds, self.copy)

    def copy(self, source, target):
        self.places[target], self.states[target] = list(self.places[source]), self.states[source]

    def open(self, ids, salt=""):
        path = self.pages.find(salt, ids[:-1])
        if self.pages.cost(path, len(ids)) <= self.pages.available:
            return self.pages.open(path, ids[:-1], len(ids))

    def write(self, table, ids, end, salt=""):
        for at in range(end):
            page, text = table.pages[at // SIZE], (salt, *ids[: at + 1])
            if at >= table.length:
                self.places[page][at % SIZE] = self.states[page] = text
            assert self.places[page][at % SIZE] == text
            assert self.rewinds or at != table.length - 1 or self.states[page] == text
        table.length = end


@pytest.mark.parametrize("rewinds", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_every_table_reads_its_own_text_and_no_page_is_lost(rewinds, seed):
    rng, cache, live, reused = random.Random(seed), Cache(12, rewinds), [], 0
    pages = cache.pages
    for _ in range(1500):
        if rng.random() < 0.2:
            ids, salt = rng.choices([0, 1], [9, 1], k=rng.randint(1, 14)), rng.choice(["", "", "b"])
            if table := cache.open(ids, salt):
                live.append((table, ids, salt))
                reused += table.length
        elif live:
            table, ids, salt = entry = rng.choice(live)
            ids += rng.choices([0, 1], k=table.length == len(ids))
            end = rng.randint(table.length + 1, len(ids))
            stays = rng.random() < 0.7 and pages.lack(table, end) <= pages.available
            if stays:
                pages.grow(table, end)
            cache.write(table, ids, end if stays else table.length, salt)
            known = ids[: len(ids) - rng.randint(0, 1)]
            rng.choice([pages.share, pages.snapshot] if stays else [pages.close])(table, known)
            if not stays:
                live[:] = [each for each in live if each is not entry]
        held = {page for table, *_ in live for page in table.pages}
        assert len(held) + pages.available == pages.count
    assert reused > 300


@pytest.mark.parametrize(("rewinds", "shorter"), [(True, 9), (False, 8)])
def test_a_recurrent_state_is_reused_only_where_it_was_kept(rewinds, shorter):
    cache, ids = Cache(20, rewinds), list(range(11))
    cache.write(table := cache.open(ids), ids, 10)
    cache.pages.snapshot(table, ids)
    cache.write(table, ids, 11)
    cache.pages.close(table, ids)
    texts = ids, [*ids, 0, 0], [*ids[:9], 0, 0], [1, *ids]
    assert [cache.open(text).length for text in texts] == [10, 11, shorter, 0]
    assert cache.open(ids, "another").length == 0


def test_the_longest_unused_text_goes_first_and_from_its_end():
    cache, texts = Cache(6, True), [[first] * 8 for first in range(3)]
    for ids in (*texts, texts[0], [9] * 12):
        cache.write(table := cache.open(ids), ids, len(ids))
        cache.pages.close(table, ids)
    assert [len(cache.pages.find("", ids)) - 1 for ids in texts] == [2, 0, 1]
