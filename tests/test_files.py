"""Each variant of a data file gives the clean file's table, or an error that names the cause."""

import bz2
import csv
import gzip
import logging
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from sklearn.feature_extraction.text import TfidfVectorizer
from support import get_data_path

from cvxsvm import InputError
from cvxsvm._utils.arrays import to_dense
from cvxsvm.io import ColumnSpec, Dialect, Reader

HEADER = "size,colour,mass,kind\n"
BODY = "1.5,red,1200,a\n2.25,blue,3400,b\n-0.5,red,900,a\n4.0,blue,15000,b\n"
CLEAN = HEADER + BODY
FEATURES = [[1.5, 1200, 0, 1], [2.25, 3400, 1, 0], [-0.5, 900, 0, 1], [4, 15000, 1, 0]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

ARFF_HEADER = (
    "% comment\n@RELATION things\n\n@attribute\tsize integer\n@attribute colour{red, blue}\n"
    "@attribute mass REAL % in g\n@attribute kind {a,b}\n@data\n"
)
read_table = Reader().read_training_table


def prefix_rows(text, template):
    return "".join(template.format(i) + line for i, line in enumerate(text.splitlines(True), 1))


def make_frame(**columns):
    """Return 24 samples: ``columns``, then two continuous features and a label."""
    noise = np.random.default_rng(0).normal(size=(2, 24)).round(2)
    return pd.DataFrame(columns | {"u": noise[0], "v": noise[1], "kind": list("ab") * 12})


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return write_content


def compute_features(table, preprocessing=None):
    return np.asarray(to_dense((preprocessing or table.fit_preprocessing())(table.X))).tolist()


VARIANTS = {
    "clean": CLEAN,
    "no header": BODY,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "".join(f"  {line}\n" for line in CLEAN.replace(",", "   ").splitlines()),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas, no header": GERMAN.partition("\n")[2],
    "German thousands": GERMAN.replace("1200", "1.200").replace("15000", "15.000"),
    "English thousands": CLEAN.replace("1200", '"1,200"').replace("-", "−"),
    "empty rows": "\n" + CLEAN.replace("a\n", "a\n\n,,,\n  \n"),
    "title": "Survey of things\n\n" + CLEAN,
    "title with commas": "Survey, of, things\n" + CLEAN,
    "padded title": "Survey,,,\nExported:,2024,,\n,,,\n" + CLEAN,
    "empty named column": HEADER.replace("size", "notes,size") + re.sub("(?m)^(?=.)", ",", BODY),
    "column of commas": GERMAN.replace("\n", ";,,\n").replace("kind;,,", "kind;"),
    "unnamed column": CLEAN.replace("mass", ""),
    "identifier": "Sample ID," + HEADER + prefix_rows(BODY, "{}0,"),
    "savetxt": "# " + CLEAN,
    "savetxt with spaces": "# " + CLEAN.replace(",", " "),
    "savetxt, other delimiter in the header": "# " + HEADER + BODY.replace(",", " "),
    "savetxt with comments": "# run 1, 2, 3, 4\n#\n# " + CLEAN + "# 4 rows\n",
    "comment without names": "# two words\n" + BODY,
    "write.table": '"size" "colour" "mass" "kind"\n' + prefix_rows(BODY, '"{}",').replace(",", " "),
    "write.table with commas": HEADER + prefix_rows(BODY, "car {},"),
    "ARFF": ARFF_HEADER + BODY + "%\n",
    "ARFF with BOM and CRLF": "\ufeff" + (ARFF_HEADER + BODY).replace("\n", "\r\n"),
    "sparse ARFF": ARFF_HEADER + "{0 1.5,2 1200}\n{0 2.25,1 blue,2 3400,3 b}\n{0 -0.5,2 900}\n"
    "{0 4,1 blue,2 15000,3 b}\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "row labels": "," + HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.splitlines())),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_reader_gives_the_clean_table_for_each_variant(write_file, name):
    table = read_table(write_file(VARIANTS[name]))
    assert compute_features(table) == FEATURES
    assert table.parse_labels().tolist() == list("abab")


def test_reader_decompresses_and_decodes(write_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", CLEAN)
    modules = {"gz": gzip, "bz2": bz2, "xz": lzma}
    compressed = {suffix: module.compress(CLEAN.encode()) for suffix, module in modules.items()}
    for suffix, content in (compressed | {"zip": (tmp_path / "d.zip").read_bytes()}).items():
        assert compute_features(read_table(write_file(content, f"d.{suffix}"))) == FEATURES
        with pytest.raises(InputError, match=f"truncated.{suffix}"):
            read_table(write_file(content[:-12], f"truncated.{suffix}"))
    reader = Reader(Dialect(encoding="utf-16"))
    assert (
        compute_features(reader.read_training_table(write_file(CLEAN.encode("utf-16")))) == FEATURES
    )


INVALID_FILES = {
    "row 3, column 'mass': 'heavy'": CLEAN.replace("3400", "heavy"),
    "row 3, column 'y': 'oops'.* --categorical": "x,y\n1,0\n2,oops\n3,1\n4,1\n",
    "row 5, column 'size': 'inf'": "Title\n\n" + CLEAN.replace("2.25", "inf"),
    r"row 2, column 'mass': '\$1200'": CLEAN.replace("red,", "red,$").replace("blue,", "blue,$"),
    "in 'colour': rows 3, 5. --drop-missing": CLEAN.replace("blue", "NA"),
    "1 of 5 rows .* rows 6": CLEAN + "NA,NA,NA,NA\n",
    "row 1 may be a header or data": BODY.replace("1200,a", "heavy,c").replace(
        "1.5,red", "1.5,pink"
    ),
    "'kind' looks like a name, but '400'": "400,410,kind\n" + "1,2,a\n3,4,b\n" * 5,
    "row 6 has more cells": CLEAN + "1,red,2,a,9\n",
    "row 402 has 5 cells, not 4": HEADER + BODY * 100 + "1,red,2,a,9\n",
    "row 3 has a misplaced or unclosed quote": CLEAN.replace("2.25", '"2.25'),
    "row 6 holds the totals": CLEAN + "7.25,Total,20500,a\n",
    "more than one column is named 'size'": CLEAN.replace("mass", "size"),
    "'3,400' may contain a decimal": 'x,y\n"1,200",a\n"3,400",b\n',
    "'id' is text with mostly distinct values": "id,y\n"
    + "".join(f"n{i},{i % 2}\n" for i in range(30)),
    "--encoding": CLEAN.replace("red", "rød").encode("cp1252"),
    "the file is empty": "\n\n",
    "header but no data rows": HEADER,
    "row 4 is not 'label index:value": "1 1:2\n\n-1 1:3\n1 2:x\n1 1:1\n",
    "row 2 has the label '1,3'.* multi-label": " 1:2\n1,3 1:3\n",
    "row 2 has no label": "1 1:2\n1:3 2:1\n",
    "4 names for 3 columns. Quote": "petal length width kind\n1.5 2 0\n2.5 3 1\n",
    "3 names for 2 columns.* comment marker": "% x y\n1.5 0\n2.5 1\n",
    "2 names for 3 columns": "a,b\n0.5,1,2\n1.5,1,3\n",
    "'column 3' has missing values in most rows.* row 3": "a,b,\nx,1,\ny,2,3\nx,3,\n",
    "target: 'class', 'label'": "x,class,label\n1,a,b\n2,b,a\n",
    "target: 'b', 'cost'": "a,b,cost\n1,5,\n2,7,\n",
    "no feature column": "id,label\n1,a\n2,b\n",
    "invalid ARFF.* pink .* line 9": ARFF_HEADER + "1,pink,2,a\n",
    "invalid ARFF.* line 9: 5%,red": ARFF_HEADER + "5%,red\n",
    "rows 11. --drop-missing": ARFF_HEADER + "1,red,2,a\n\n?,red,2,a\n2,red,2,a\n",
    "'day' holds dates": "@relation r\n@attribute day date yyyy-MM-dd\n@attribute y real\n@data\n"
    "2024-01-01,1\n",
    "row 2 is not .* NaN": "1 1:2\n-1 1:nan\n",
    "limit is 100,000,000": "1 1:2\n-1 2000000000:1\n",
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_reader_names_the_cause_of_an_invalid_file(write_file, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write_file(INVALID_FILES[cause]))


@pytest.mark.parametrize(("key", "name"), [("colour", "colour"), ("1", "size"), ("-2", "mass")])
def test_target_is_selected_by_name_or_position(write_file, key, name):
    assert read_table(write_file(CLEAN), ColumnSpec(key)).target.name == name
    with pytest.raises(InputError, match="no column '0'.* from 1 to 4"):
        read_table(write_file(CLEAN), ColumnSpec("0"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("+1 -1 1.0", [1, -1, 1]), ("007 7", ["007", "7"]), ("1.1 1.10", ["1.1", "1.10"])]
    + [("TRUE FALSE", ["TRUE", "FALSE"]), ("é e\u0301", ["é", "é"])],
)
def test_labels_are_integers_only_if_all_are_integral(write_file, cells, expected):
    text = "x,y\n" + "".join(f"1,{label}\n" for label in cells.split())
    assert read_table(write_file(text)).parse_labels().tolist() == expected


def test_categorical_target_is_never_continuous(write_file):
    spec = ColumnSpec(categorical=["y"])
    doors = read_table(write_file("x,y\n1,2\n2,4\n3,5more\n"), spec)
    assert doors.parse_labels().tolist() == ["2", "4", "5more"]
    doses = write_file("x,y\n1,0.5\n2,1.5\n3,2.5\n")
    assert (
        read_table(doses).has_continuous_target
        and not read_table(doses, spec).has_continuous_target
    )


def test_near_duplicate_values_are_logged(write_file, caplog):
    caplog.set_level(logging.INFO, "cvxsvm.io")
    read_table(write_file(CLEAN + "1,Red.,2,a\n"))
    assert "'red', 'Red.' are near duplicates" in caplog.messages[-1]


@given(
    st.lists(st.floats(-1e30, 1e30), min_size=4, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.text('ab ,;|"\n', max_size=6).map(lambda text: f"<{text}>"),
)
def test_reader_round_trips_pandas_csv(tmp_path_factory, numbers, delimiter, quoting, label):
    path = tmp_path_factory.mktemp("written") / "t.csv"
    frame = pd.DataFrame({"u": numbers, "v": 0.5, "kind": [label, "other"] * 2})
    frame.to_csv(path, sep=delimiter, quoting=quoting, index=False)
    table = read_table(str(path))
    assert (
        table.X["u"].tolist() == numbers and table.parse_labels().tolist() == frame["kind"].tolist()
    )


@pytest.mark.parametrize(
    "text",
    [
        "extra,mass,colour,size\nq,3400,blue,2.25\n",
        "2.25,blue,3400\n",
        "2.25,blue,3400,b\n",
        "size,colour,mass,kind\n2.25,blue,3400,\n",
    ],
)
def test_prediction_columns_match_by_name_or_position(write_file, text):
    preprocessing = read_table(write_file(CLEAN)).fit_preprocessing()
    assert compute_features(
        Reader().read_prediction_table(write_file(text), preprocessing, 4), preprocessing
    ) == [FEATURES[1]]


def test_libsvm_features_are_padded_or_truncated_to_the_model(write_file):
    preprocessing = read_table(write_file("+1 1:1 3:2 # note\n-1 2:5\n")).fit_preprocessing()
    assert compute_features(
        Reader().read_prediction_table(write_file("1 1:7\n"), preprocessing, 3)
    ) == [[7, 0, 0]]
    assert compute_features(
        Reader().read_prediction_table(write_file("1 3:7 9:1\n1\n"), preprocessing, 3)
    ) == [[0, 0, 7], [0, 0, 0]]
    preprocessing = read_table(write_file("+1 0:1 2:2\n-1 1:5\n")).fit_preprocessing()
    assert compute_features(
        Reader().read_prediction_table(write_file("1 1:7\n"), preprocessing, 3)
    ) == [[0, 7, 0]]


def test_libsvm_index_base_must_match_the_model(write_file):
    zero_based, one_based = write_file("1 0:7 2:9\n", "zero"), write_file("1 1:7 3:9\n", "one")
    for base, training, other in (0, zero_based, one_based), (1, one_based, zero_based):
        preprocessing = read_table(training).fit_preprocessing()
        with pytest.raises(InputError, match=f"index base appears to be {1 - base}"):
            Reader().read_prediction_table(other, preprocessing, 3)
        shifted = Reader(Dialect(index_base=1 - base)).read_prediction_table(
            other, preprocessing, 3
        )
        assert compute_features(shifted) == [[7, 0, 9]]


def test_libsvm_qid_is_logged_and_ignored(write_file, caplog):
    caplog.set_level(logging.INFO, "cvxsvm.io")
    assert compute_features(read_table(write_file("1 qid:4 1:2\n0 qid:5 1:3\n"))) == [[2], [3]]
    assert "qid:" in caplog.text


SHUFFLED = np.random.default_rng(1).permutation(24)
LARGE_INTEGERS = 8_000_000 + SHUFFLED**3


@pytest.mark.parametrize(
    ("name", "values"),
    [
        (name, LARGE_INTEGERS)
        for name in ["id", "ID #", "PassengerId", "user_id", "Unnamed: 0", "index"]
    ]
    + [("instant", range(24)), ("animal", range(1, 25))],
)
def test_identifier_is_ignored_unless_declared_numeric(write_file, caplog, name, values):
    caplog.set_level(logging.INFO, "cvxsvm.io")
    path = write_file(make_frame(**{name: values}).to_csv(index=False))
    assert list(read_table(path).X) == ["u", "v"] and f"--numeric {name!r}" in caplog.text
    assert list(read_table(path, ColumnSpec(numeric=[name])).X) == [name, "u", "v"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("store_id", SHUFFLED % 4),
        ("Sample code number", LARGE_INTEGERS),
        ("case", SHUFFLED),
        ("case", range(101, 125)),
        ("column 1", LARGE_INTEGERS),
        ("Subject", LARGE_INTEGERS),
        ("#", LARGE_INTEGERS),
        ("Order #", LARGE_INTEGERS),
    ],
)
def test_possible_identifier_requires_an_option(write_file, name, values):
    path = write_file(make_frame(**{name: values}).to_csv(index=False, header=name != "column 1"))
    with pytest.raises(InputError, match=f"'{name}' may be an identifier.* --ignore.* --numeric"):
        read_table(path)
    assert read_table(path, ColumnSpec(ignore=["1"])).X.shape == (24, 2)
    assert read_table(path, ColumnSpec(numeric=["1"])).X.shape == (24, 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        (name, LARGE_INTEGERS)
        for name in ["income", "cost per patient", "acid", "paid", "price_index"]
    ]
    + [("year", range(2000, 2024)), ("has_id", SHUFFLED % 2), ("ages", ["10-19", "20-29"] * 12)],
)
def test_ordinary_column_is_not_an_identifier_or_date(write_file, name, values):
    assert name in read_table(write_file(make_frame(**{name: values}).to_csv(index=False))).X


def test_increasing_integers_require_an_option_only_if_rows_are_grouped_by_class(write_file):
    frame = make_frame(stamp=np.sort(LARGE_INTEGERS))
    assert "stamp" in read_table(write_file(frame.to_csv(index=False))).X
    path = write_file(frame.assign(kind=np.repeat(["b", "a"], 12)).to_csv(index=False))
    with pytest.raises(InputError, match="'stamp' may be an identifier"):
        read_table(path)
    assert "stamp" in read_table(path, ColumnSpec(numeric=["stamp"])).X


@pytest.mark.parametrize(
    "values", [["2024-01-30", "2024-01-31"] * 12, [f"P{i}" for i in range(24)]]
)
def test_last_column_of_dates_or_text_identifiers_requires_target(write_file, values):
    path = write_file(make_frame().assign(extra=values).to_csv(index=False))
    with pytest.raises(InputError, match="target: 'kind', 'extra'"):
        read_table(path)
    assert read_table(path, ColumnSpec(ignore=["extra"])).target.name == "kind"
    assert read_table(path, ColumnSpec("extra")).target.tolist() == values


@pytest.mark.parametrize("values", [[4, 6, 8] * 8, [2021, 2022, 2023] * 8])
def test_quantity_with_few_values_in_the_first_column_is_a_feature(write_file, values):
    text = make_frame(quantity=values).drop(columns="kind").to_csv(index=False)
    assert read_table(write_file(text)).target.name == "v"


def test_binary_column_before_a_last_column_of_integers_requires_target(write_file):
    frame = make_frame(sick=SHUFFLED % 2).drop(columns="kind").assign(age=20 + SHUFFLED * 2)
    with pytest.raises(InputError, match="target: 'sick', 'age'"):
        read_table(write_file(frame.to_csv(index=False)))


@pytest.mark.parametrize("lazy", [False, True])
def test_categories_and_classes_match_between_csv_and_parquet(write_file, tmp_path, lazy):
    pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"zone": [1, 2, 1], "flag": [True, False, False], "label": True})
    frame.to_parquet(parquet_path := str(tmp_path / "data.parquet"))
    csv_path = write_file("zone,flag,label\n1,TRUE,TRUE\n2,FALSE,TRUE\n1,FALSE,TRUE\n")
    for training, other in (csv_path, parquet_path), (parquet_path, csv_path):
        fitted = read_table(training, ColumnSpec(categorical=["zone"]))
        preprocessing, labels = fitted.fit_preprocessing(), fitted.parse_labels()
        table = Reader(lazy=lazy).read_prediction_table(other, preprocessing, 4)
        features = preprocessing(table.X.compute() if table.is_lazy else table.X)
        assert features.to_numpy().tolist() == [[1, 0, 0, 1], [0, 1, 1, 0], [1, 0, 1, 0]]
        assert table.match_labels(labels[:1]).tolist() == labels.tolist()


def test_distinct_training_categories_are_never_merged(write_file):
    path = write_file("version,y\n1,a\n1.0,b\n")
    preprocessing = read_table(path, ColumnSpec(categorical=["version"])).fit_preprocessing()
    table = Reader().read_prediction_table(path, preprocessing, 2)
    assert compute_features(table, preprocessing) == [[1, 0], [0, 1]]


def test_row_counter_is_kept_as_the_only_feature(write_file):
    text = make_frame(t=range(24))[["t", "u"]].to_csv(index=False)
    assert list(read_table(write_file(text)).X) == ["t"]


@pytest.mark.parametrize("labels", [SHUFFLED % 3, list("xyz") * 8])
def test_labels_before_a_continuous_last_column_require_target(write_file, labels):
    frame = make_frame(group=labels).drop(columns="kind")
    path = write_file(frame.to_csv(index=False))
    with pytest.raises(InputError, match="target: 'group', 'v'.* --target"):
        read_table(path)
    assert read_table(path, ColumnSpec(is_regression=True)).target.name == "v"
    assert read_table(write_file(frame.assign(n=SHUFFLED // 2).to_csv())).target.name == "n"


def test_text_before_a_block_of_integers_requires_target(write_file):
    frame = pd.DataFrame({"letter": list("xyz") * 8, "a": SHUFFLED % 5, "b": SHUFFLED % 6})
    with pytest.raises(InputError, match="target: 'column 1', 'column 3'"):
        read_table(write_file(frame.to_csv(index=False, header=False)))


@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%d", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y %H:%M", "%Y-%m-%dT%XZ"]
)
def test_repeated_dates_require_an_option(write_file, pattern):
    days = pd.date_range("2024-01-30", periods=4).strftime(pattern).tolist() * 6
    path = write_file(make_frame(day=days).to_csv(index=False))
    with pytest.raises(InputError, match="'day' holds dates.* --ignore"):
        read_table(path)
    assert len(compute_features(read_table(path, ColumnSpec(categorical=["day"])))[0]) == 6


@pytest.mark.parametrize("name", ["", "notes"])
def test_drop_missing_drops_a_mostly_empty_column_instead_of_rows(write_file, name):
    frame = make_frame().rename(columns={"kind": "label"}).assign(**{name: ["x"] + [None] * 23})
    table = Reader(drop_missing=True).read_training_table(write_file(frame.to_csv(index=False)))
    assert table.X.shape == (24, 2) and table.target.name == "label"


def test_r_table_of_text_has_a_header_and_row_names(write_file):
    table = read_table(write_file('"p" "q"\n"car 1" "x, y" "a"\n"car 2" "z" "b"\n'))
    assert table.X.to_dict("list") == {"p": ["x, y", "z"]} and table.target.name == "q"


def test_arff_nominal_numbers_are_categories(write_file):
    header = "@relation r\n@attribute zone {1,2,3}\n@attribute dose {0.5,1.5,2.5}\n@data\n"
    table = read_table(write_file(header + "1,0.5\n2,1.5\n3,2.5\n"))
    assert compute_features(table) == np.eye(3).tolist() and not table.has_continuous_target


def test_workbook_gives_the_clean_table(write_file, tmp_path):
    frame, path = pd.read_csv(write_file(CLEAN)), str(tmp_path / "book.XLSX")
    with open(path, "wb") as file, pd.ExcelWriter(file, "openpyxl") as writer:
        pd.Series(["A note", "on the data"]).to_excel(writer, sheet_name="Notes", index=False)
        frame.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
    table = read_table(path)
    assert compute_features(table) == FEATURES and table.row_numbers.tolist() == [4, 5, 6, 7]
    with open(path, "wb") as file, pd.ExcelWriter(file, "openpyxl") as writer:
        frame[:2].to_excel(writer, sheet_name="Old")
        frame.assign(kind=["007", "7"] * 2).to_excel(writer, sheet_name="New")
    with pytest.raises(InputError, match="'Old', 'New' with --sheet"):
        read_table(path)
    table = Reader(Dialect(sheet="New")).read_training_table(path)
    assert compute_features(table) == FEATURES and set(table.parse_labels()) == {"007", "7"}
    with pytest.raises(InputError, match="not a valid .xlsx"):
        read_table(write_file(CLEAN, "text.xlsx"))


def test_binary_formats_are_refused_by_name(write_file, tmp_path):
    savemat(tmp_path / "d.mat", {"X": np.eye(2)})
    np.save(tmp_path / "d.npy", np.eye(2))
    for name, expected in ("d.mat", "MATLAB"), ("d.npy", "NumPy"):
        with pytest.raises(InputError, match=f"the {expected} format .* not supported"):
            read_table(str(tmp_path / name))
    assert compute_features(read_table(write_file(CLEAN, "text.mat"))) == FEATURES


def test_free_text_is_encoded_by_tf_idf(write_file):
    messages = ['"Win a prize, now', "see you at noon", 'a "free" prize for you', "call me at six"]
    text = "".join(f"{'ab'[i % 2]}\t{message}\n" for i, message in enumerate(messages))
    table = read_table(write_file(text))
    expected = TfidfVectorizer().fit_transform(messages).toarray()
    assert table.parse_labels().tolist() == list("abab")
    np.testing.assert_allclose(compute_features(table), expected)
    preprocessing = table.fit_preprocessing()
    unlabeled = Reader().read_prediction_table(
        write_file("\n".join(messages)), preprocessing, expected.shape[1]
    )
    np.testing.assert_allclose(compute_features(unlabeled, preprocessing), expected)


def test_standardization_preserves_constant_columns_and_sparsity(write_file):
    table = read_table(write_file("a,b,y\n1,0.1,0\n3,0.1,1\n1,0.1,0\n3,0.1,1\n"))
    np.testing.assert_allclose(
        compute_features(table, table.fit_preprocessing(True))[0], [-1, 0], atol=1e-15
    )
    table = read_table(write_file("1 1:4\n-1 9:6\n"))
    assert table.fit_preprocessing(True)(table.X).data.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("SMSSpamCollection", (5574, 1), 2),
        ("abalone.csv", (4177, 8), None),
        ("banknote_authentication.csv", (1372, 4), 2),
        ("colon-cancer.txt", (62, 2000), 2),
        ("cpusmall", (8192, 12), None),
        ("esl_mixture.csv", (200, 2), 2),
        ("letter.scale", (15000, 16), 26),
        ("magic04.data", (19020, 10), 2),
        ("penguins.csv", (333, 7), 3),
        ("spambase.data", (4601, 57), 2),
    ],
)
def test_reader_needs_no_options_for_public_data(name, shape, classes):
    table = Reader(drop_missing=True).read_training_table(str(get_data_path(name)))
    assert table.X.shape == shape
    assert (None if table.has_continuous_target else len(set(table.parse_labels()))) == classes
