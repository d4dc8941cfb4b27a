"""What the columns of a table become, in training and at prediction."""

import dataclasses
import json
import pickle
import warnings

import duckdb
import numpy as np
import pandas
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import gcn_jax as gj
from gcn_jax.datasets.formats.tables.options import Reading, TableOptions
from gcn_jax.datasets.formats.tables.reading import read_contents
from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.predict.training_graph import in_training_order

COUNT = 120
RNG = np.random.default_rng(0)
IDS = [f"n{node}" for node in range(COUNT)]
EDGES = {"source": IDS[:-1], "target": IDS[1:]}
NUMBERS = RNG.integers(-300_000, 900_000, COUNT) / 100
MOMENTS = pandas.Timestamp("2021-01-01") + pandas.to_timedelta(RNG.integers(1500 * 1440, size=COUNT), "min")
DATES = MOMENTS.normalize()


def dense(x):
    return x.toarray() if scipy.sparse.issparse(x) else x


def standard(values):
    values = np.asarray(values, float)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def reloaded(schema):
    return Schema.from_json(json.loads(json.dumps(dataclasses.asdict(schema))))


@pytest.fixture(params=["frame", "file"])
def features(request, tmp_path):
    """The features of one column, which the saved rules must give again without a warning."""

    def read(cells, name="value", **options):
        nodes = pandas.DataFrame({"id": IDS, name: cells})
        if request.param == "file":
            nodes.to_csv(tmp_path / "nodes.csv", index=False)
            nodes = tmp_path / "nodes.csv"
        contents = read_contents(EDGES, nodes, TableOptions(**options))
        assert reloaded(contents.schema) == pickle.loads(pickle.dumps(contents.schema)) == contents.schema
        with warnings.catch_warnings(action="error"):
            again = reloaded(contents.schema).read(EDGES, nodes, Reading())[0]
        np.testing.assert_array_equal(dense(again.nodes), dense(contents.graph.nodes))
        return dense(contents.graph.nodes)

    return read


@pytest.mark.parametrize(
    "spell",
    [
        "${:,.2f}".format,
        "{:.2f}%".format,
        "{:.2f} kg".format,
        lambda value: f"USD {value / 1000:.5f}k",
        lambda value: f"{value:_.2f} €".replace(".", ",").replace("_", "."),
        lambda value: f"£{value:.2f}" if value > 0 else f"(£{-value:.2f})",
    ],
)
def test_an_amount_is_its_number(features, spell):
    np.testing.assert_allclose(features(list(map(spell, NUMBERS))), standard(NUMBERS)[:, None], atol=1e-5)


def test_an_amount_that_may_hold_thousands_is_asked_about(features):
    cells = ["1.234 €", "950 €", "2.000 €"] * (COUNT // 3)
    with pytest.raises(gj.InputError, match="--decimal"):
        features(cells)
    np.testing.assert_allclose(features(cells, decimal="comma")[:3, 0], standard([1234, 950, 2000]), atol=1e-5)


def test_a_duration_is_a_number(features):
    np.testing.assert_allclose(features(MOMENTS - MOMENTS.min())[:, 0], standard(MOMENTS.astype(int)), atol=1e-5)


def test_several_currencies_are_a_feature_too(features):
    x = features([f"{'$€'[row % 2]}{value}" for row, value in enumerate(NUMBERS)])
    np.testing.assert_allclose(x, np.c_[standard(NUMBERS), np.tile(np.eye(2), (COUNT // 2, 1))], atol=1e-5)


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%B %d, %Y", "%d-%b-%Y", "%Y%m%d"])
def test_a_date_is_a_number_with_its_weekday_and_season(features, form):
    x = features(DATES.strftime(form) if form else DATES, "date")
    np.testing.assert_allclose(x[:, 0], standard((DATES - DATES[0]).days), atol=1e-5)
    since_thursday = (DATES.day_of_week - 3) % 7
    np.testing.assert_allclose(x[:, 1], np.sin(2 * np.pi * since_thursday / 7), atol=1e-5)
    np.testing.assert_allclose(x[:, 4], np.cos(2 * np.pi * (DATES.day_of_year - 1) / 365.25), atol=0.02)


@pytest.mark.parametrize("form", ["%H:%M", "%I:%M %p", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"])
def test_a_time_keeps_its_hour(features, form):
    hours = MOMENTS.hour + MOMENTS.minute / 60
    np.testing.assert_allclose(features(MOMENTS.strftime(form))[:, 1], np.sin(2 * np.pi * hours / 24), atol=1e-5)


def test_an_unclear_order_of_day_and_month_is_asked_for_and_saved(features):
    dates = pandas.to_datetime([f"2024-{1 + row % 12}-{1 + row % 7}" for row in range(COUNT)])
    with pytest.raises(gj.InputError, match="--dates dmy or --dates mdy"):
        features(dates.strftime("%d/%m/%Y"))
    np.testing.assert_allclose(features(dates.strftime("%d/%m/%Y"), dates="dmy"), features(dates), atol=1e-6)
    with pytest.raises(gj.InputError, match="'soon' is not a date"):
        features([*DATES.strftime("%Y-%m-%d")[1:], "soon"])


def test_codes_are_categories(features):
    codes = np.resize([2134, 10001, 94110], COUNT)
    one_hot = np.tile(np.eye(3), (COUNT // 3, 1))
    for cells, name in ((codes, "zip"), (codes, "store_id"), ([f"{code:05}" for code in codes], "area")):
        x = features(cells, name)
        np.testing.assert_array_equal(x @ x.T, one_hot @ one_hot.T)
    np.testing.assert_allclose(features(codes, "zip", numeric="zip")[:, 0], standard(codes), atol=1e-6)
    x = features([f"{row % 2}{row:04}" for row in range(COUNT)], "postcode")
    np.testing.assert_array_equal(x @ x.T > 0, np.equal.outer(np.arange(COUNT) % 2, np.arange(COUNT) % 2))


def test_a_heavy_tail_keeps_its_order_and_its_small_values_apart(features):
    logs = 4 * np.random.default_rng(1).standard_normal(COUNT)
    x = features(np.exp(logs))[:, 0]
    assert (np.diff(x[np.argsort(logs)]) > 0).all()
    assert np.corrcoef(x, logs)[0, 1] > 0.95
    x = features(np.where(np.arange(COUNT) % 3, 0, np.exp(logs)))[:, 0]
    assert not x[1::3].any()
    assert np.corrcoef(x[::3], logs[::3])[0, 1] > 0.95


@pytest.mark.parametrize(
    "spell", [list, np.array, tuple, lambda row: ", ".join(map(str, row)), lambda row: str(row)[1:-1]]
)
def test_a_vector_in_a_cell_is_its_numbers(features, spell):
    vectors = np.random.default_rng(1).standard_normal((COUNT, 3)).round(3)
    cells = [spell(row.tolist()) if spell is list else spell(row) for row in vectors]
    np.testing.assert_allclose(features(cells), standard(vectors), atol=1e-5)


@pytest.mark.thorough
def test_lists_are_multi_hot(features, tmp_path):
    bits = np.random.default_rng(1).random((COUNT, 30)) < 0.15
    bits[0, -1] = True
    lists = [np.flatnonzero(row).tolist() for row in bits]
    np.testing.assert_array_equal(features(lists), bits)
    np.testing.assert_array_equal(features([";".join(map(str, row)) for row in lists]), bits)
    np.testing.assert_array_equal(features([" ".join(map(str, row)) for row in lists]), bits)
    np.testing.assert_array_equal(features([",".join(map(str, row)) for row in bits.astype(int)]), bits)
    np.testing.assert_array_equal(features(["|".join(f"tag{n:02}" for n in row) for row in lists]), bits)
    triples = [[row % 5, 5, 6] for row in range(COUNT)]
    with pytest.raises(gj.InputError, match="--numeric value for a vector, or --lists value"):
        features(triples)
    assert (features(triples, lists="value").shape[1], features(triples, numeric="value").shape[1]) == (7, 3)

    (path := tmp_path / "features.json").write_text(json.dumps(dict(zip(IDS[::-1], lists[::-1], strict=True))))
    contents = read_contents(EDGES, {"id": IDS}, TableOptions(feature_file=path))
    np.testing.assert_array_equal(dense(contents.graph.nodes), bits)
    np.testing.assert_array_equal(dense(gj.from_tables(EDGES, path).nodes), bits[::-1])
    with pytest.raises(gj.InputError, match="--feature-file; pass it again"):
        contents.schema.read(EDGES, {"id": IDS}, Reading())
    np.testing.assert_array_equal(dense(contents.schema.read(EDGES, None, Reading(feature_file=path))[0].nodes), bits)


def test_free_text_is_scikit_learns_tf_idf(features):
    rng = np.random.default_rng(1)
    texts = [" ".join(rng.choice([f"Word{n}" for n in range(40)], 9)) + "." for _ in IDS]
    expected = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(texts).toarray()
    np.testing.assert_allclose(features(texts), expected, atol=1e-6)


def test_row_numbers_and_ids_are_no_features(features):
    serials = np.random.default_rng(1).choice(10**6, COUNT, replace=False)
    for name, cells in {"no": np.argsort(serials), "customerId": serials, "card": 4 * 10**11 + serials}.items():
        assert features(cells, name).shape == (COUNT, 0)
    for name, cells in {"rank": np.argsort(serials), "x": serials, "seen": 1_700_000_000 + serials}.items():
        np.testing.assert_allclose(features(cells, name)[:, 0], standard(cells), atol=1e-5)


@pytest.mark.thorough
def test_edges_have_features_and_repeats_add_up():
    edges = {"source": list("aabc"), "target": list("bbad"), "amount": ["$1", "$2", "$4", "$9"], "how": list("xxxy")}
    for options, weights in [
        ({"weight": "amount"}, [4, 4, 9, 9]),
        ({"weight": "amount", "combine_edges": "sum"}, [7, 7, 9, 9]),
        ({"weight": "amount", "combine_edges": "sum", "directed": True}, [3, 4, 9]),
        ({"combine_edges": "sum"}, [3, 3, 1, 1]),
        (
            {"edge_features": ["amount", "how"], "directed": True},
            np.c_[standard([1, 2, 4, 9])[1:], [1, 1, 0], [0, 0, 1]],
        ),
        ({"edge_features": "amount", "directed": True}, np.c_[standard([1, 2, 4, 9])[1:], [1, 1, 1]]),
    ]:
        contents = read_contents(edges, None, TableOptions(**options))
        np.testing.assert_allclose(contents.graph.edges, weights, atol=1e-6)
        np.testing.assert_array_equal(
            reloaded(contents.schema).read(edges, None, Reading())[0][1], contents.graph.edges
        )
    with pytest.raises(gj.InputError, match="either weights or features"):
        gj.from_tables(edges, weight="amount", edge_features="how")


def test_the_decimal_mark_is_saved(tmp_path):
    edges = {"source": ["a"], "target": ["b"]}
    (unclear := tmp_path / "unclear.csv").write_text("id;x\na;45.000\nb;1.000\n")
    (clear := tmp_path / "clear.csv").write_text("id;x\na;45.000,0\nb;1.000,0\n")
    for nodes, options in ((unclear, {"decimal": "comma"}), (clear, {})):
        schema = reloaded(read_contents(edges, nodes, TableOptions(**options)).schema)
        assert schema.read(edges, unclear, Reading())[0].nodes.tolist() == [[1], [-1]]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("x", lambda values: [None] * COUNT, "'x' is empty"),
        ("x", lambda values: 100 * values, "'x' has values far outside"),
        ("x", lambda values: values / 100, "'x' varies far less"),
        ("heavy", lambda values: 1000 * values, "'heavy' has values far outside"),
        ("town", lambda values: ["z"] * COUNT, "'town' is empty, or holds nothing that the model knows"),
    ],
)
def test_a_broken_column_warns_by_name(name, change, message):
    nodes = {"id": IDS, "x": NUMBERS, "heavy": np.exp(NUMBERS / 1000), "town": ["x", "y"] * (COUNT // 2)}
    schema = read_contents(EDGES, nodes, TableOptions()).schema
    with pytest.warns(UserWarning, match=message):
        schema.read(EDGES, nodes | {name: change(nodes[name])}, Reading())


def test_the_order_of_rows_changes_no_rule_and_no_graph():
    rng = np.random.default_rng(1)
    nodes = pandas.DataFrame({"id": IDS, "x": NUMBERS, "day": DATES, "kind": rng.integers(2, size=COUNT)})
    nodes["split"] = np.resize(["train", "train", "test"], COUNT)
    edges = pandas.DataFrame({"source": rng.choice(IDS[:9], 500), "target": rng.choice(IDS, 500)})
    edges["weight"] = rng.random(500)
    found = []
    for seed in range(2):
        tables = [table.sample(frac=1, random_state=seed) for table in (edges, nodes)]
        data = gj.read_tables(*tables, label="kind", combine_edges="sum")
        graph = in_training_order(data.graph, data.ids, [])[1]
        parts = [set(data.ids[part]) for part in data.split]
        found.append([data.schema, parts, *(array.tolist() for array in graph[:4])])
    assert found[0] == found[1]


def test_saved_rules_of_the_first_version_read_as_they_did():
    rules = [
        {"name": "zip", "categories": None, "fill": 0.0, "shift": 2000.0, "scale": 100.0},
        {"name": "day", "categories": ["2024-01-05"], "fill": 0.0, "shift": 0.0, "scale": 1.0},
    ]
    columns = {"source": "user_id", "target": "target", "id": "row"}
    schema = Schema.from_json({"columns": columns, "directed": True, "features": rules})
    edges = {"user_id": ["1"], "item_id": ["2"], "target": ["1.0"]}
    nodes = {"row": ["1.0", "1"], "id": ["2", "1"], "zip": ["02100", "01900"], "day": ["2024-01-05", ""]}
    graph, ids, _ = schema.read(edges, nodes, Reading())
    assert (ids.tolist(), graph.senders.tolist(), graph.receivers.tolist()) == (["1.0", "1"], [1], [0])
    assert graph.nodes.tolist() == [[1, 1], [-1, 0]]


@pytest.mark.parametrize("kind", ["file", "frame", "parquet"])
def test_a_very_wide_table_reads_as_a_narrow_one(tmp_path, kind):
    values = np.random.default_rng(1).standard_normal((6, 1100)).round(3)
    nodes = pandas.DataFrame(values).add_prefix("x")
    odd = {"gap": [1, None, 3, 4, 5, 6], "town": ["a, b", "c", None] * 2, "area": ["01", "02"] * 3}
    nodes = pandas.concat([pandas.DataFrame({"id": IDS[:6]} | odd), nodes], axis=1)
    source = nodes
    if kind == "file":
        nodes.to_csv(source := tmp_path / "nodes.csv", index=False)
    elif kind == "parquet":
        duckdb.from_df(nodes).write_parquet(str(source := tmp_path / "nodes.parquet"))
    edges = {"source": ["n0"], "target": ["n1"]}
    expected = np.c_[gj.from_tables(edges, nodes.iloc[:, :4]).nodes, standard(values)]
    np.testing.assert_allclose(gj.from_tables(edges, source).nodes, expected, atol=1e-5)
