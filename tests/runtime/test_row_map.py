from tests.runtime.analyses import HONEST, LEAKY


def test_row_map_shows_rows_of_each_fit(run_traced):
    def get_row_map_strips(code):
        return [(each.name, each.cells) for each in run_traced(code).sets[0].row_map.strips]

    model = ("LogisticRegression", "h" * 24 + "t" * 36)
    assert get_row_map_strips(LEAKY) == [("StandardScaler", "x" * 24 + "t" * 36), model]
    assert get_row_map_strips(HONEST) == [("StandardScaler", model[1]), model]


def test_operations_list_fitted_partition_and_size(run_traced):
    operations = [
        (o.name, o.learned_from, o.size, o.saw_outcome) for o in run_traced(LEAKY).operations
    ]
    assert operations == [
        ("StandardScaler", "both sides", 60, False),
        ("LogisticRegression", "training", 36, True),
    ]


def test_html_size_is_bounded_for_many_rows_and_fits(run_traced):
    code = (
        "from sklearn.dummy import DummyRegressor\n"
        "Z, t = rng.normal(size=(300_000, 1)), rng.random(300_000)\n"
        "print(cross_val_score(DummyRegressor(), Z - Z.mean(0), t, cv=3))\n"
        "print(cross_val_score(DummyRegressor(), Z[:600], t[:600], cv=300).mean())"
    )
    assert len(run_traced(code).to_html()) < 100_000
