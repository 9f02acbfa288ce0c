import random

from leakaudit.records import Overlap, Partition, PartitionKind, Rows

ALL_ROWS = Rows.from_source("cohort")
TEST = Partition(PartitionKind.RANDOM, "split", "held-out")


def test_split_partitions_are_disjoint_subsets():
    train, test = ALL_ROWS.add_partitions(TEST.get_complement()), ALL_ROWS.add_partitions(TEST)
    assert train.compute_overlap(test) is Overlap.NO
    assert (
        ALL_ROWS.compute_overlap(test)
        is train.compute_union(test).compute_overlap(test)
        is Overlap.YES
    )
    assert ALL_ROWS.is_superset(test)
    assert not test.is_superset(ALL_ROWS)


def test_random_splits_overlap_and_predicate_overlap_is_unknown():
    other = Partition(PartitionKind.RANDOM, "another split", "held-out", negated=True)
    assert (
        ALL_ROWS.add_partitions(other).compute_overlap(ALL_ROWS.add_partitions(TEST)) is Overlap.YES
    )
    old, north = (
        ALL_ROWS.add_partitions(Partition(PartitionKind.RULE, rule, True))
        for rule in ("old", "north")
    )
    assert old.compute_overlap(north) is Overlap.UNKNOWN


def test_rows_of_different_sources_are_disjoint():
    assert (
        Rows.from_positions("a.csv", range(9)).compute_overlap(
            Rows.from_positions("b.csv", range(9))
        )
        is Overlap.NO
    )


def test_conditional_branches_are_disjoint():
    branch = Partition(PartitionKind.BRANCH, "if", True)
    assert (
        ALL_ROWS.add_partitions(branch).compute_overlap(
            ALL_ROWS.add_partitions(branch.get_complement(), TEST)
        )
        is Overlap.NO
    )
    assert (
        ALL_ROWS.add_partitions(branch).compute_overlap(ALL_ROWS.add_partitions(TEST))
        is Overlap.YES
    )


def test_concrete_rows_match_set_semantics():
    rng = random.Random(0)
    for _ in range(300):
        a, b, c = (set(rng.sample(range(70), rng.randint(1, 9))) for _ in range(3))
        fitted, scored = (
            Rows.from_positions("s", a).compute_union(Rows.from_positions("s", b)),
            Rows.from_positions("s", c),
        )
        assert fitted.count_rows() == len(a | b)
        assert fitted.count_shared_rows(scored) == len((a | b) & c)
        assert fitted.compute_overlap(scored) is (Overlap.YES if (a | b) & c else Overlap.NO)
        assert Rows.from_positions("s", a).is_superset(scored) == (c <= a)


def test_symbolic_overlap_is_sound_for_random_predicates():
    rng = random.Random(0)
    for _ in range(500):
        rules = {name: set(rng.sample(range(40), 20)) for name in "abc"}

        def generate_rows(rules=rules):
            partitions = [
                Partition(PartitionKind.RULE, n, True, rng.random() < 0.5)
                for n in rng.sample("abc", 2)
            ]
            indices = {
                r for r in range(40) if all((r in rules[p.split]) != p.negated for p in partitions)
            }
            return ALL_ROWS.add_partitions(*partitions), indices

        (fitted, fitted_indices), (scored, scored_indices) = generate_rows(), generate_rows()
        overlap = fitted.compute_overlap(scored)
        assert overlap is not Overlap.NO or not fitted_indices & scored_indices
        assert overlap is not Overlap.YES or scored_indices <= fitted_indices
