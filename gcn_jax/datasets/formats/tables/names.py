"""What a column's name suggests. A suggestion is always checked against the cells."""

import functools
import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


USUAL = {
    "id": ("id", "node_id", "node"),
    "source": ("source", "source_id", "src", "from", "from_id", "from_node_id", "sender", "node_1", "id_1"),
    "target": ("target", "target_id", "dst", "to", "to_id", "to_node_id", "receiver", "node_2", "id_2"),
    "weight": ("weight", "weights", "edge_weight"),
}
SOURCES = _set("source src from sender origin head subject start")
TARGETS = _set("target tgt dst dest destination to receiver recipient tail object end")
IDS = _set("id ids uid uuid guid key identifier nid pk")
ROW_NUMBERS = _set("index idx row rownum rowid unnamed level no nr number serial")
TIMES = _set(
    "time timestamp ts date datetime day days week month year hour step timestep period epoch created updated "
    "joined dob at"
)
MEASURES = TIMES | _set(
    "weight weights w amount value count n rating score rank ranking age price cost distance length duration size "
    "total balance income revenue salary population views degree probability similarity frequency"
)
RELATIONS = _set("relation relationship rel predicate type kind label class sign split")
RECORDS = _set("edge link row graph txn transaction event record payment")
CODES = _set("zip zipcode zip5 postcode postal postalcode plz pincode fips naics sic mcc code")
PEOPLE = _set(
    "user uid customer client member person student author patient reviewer buyer shopper visitor viewer reader "
    "listener player actor employee voter"
)
THINGS = _set(
    "item iid movie film product sku asin book isbn song track artist album paper article course business merchant "
    "store shop venue tag group game ad video post page drug disease gene protein job recipe hotel restaurant news "
    "question skill word document doc anime app device"
)
NODES = PEOPLE | THINGS | _set("node vertex name username account address")


@functools.lru_cache(maxsize=256)
def words(name: str) -> tuple[str, ...]:
    """The words of snake_case, camelCase or plain text, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    found: list[str] = []
    for word in re.findall(r"[^\W\d_]+|\d+", spaced):
        is_joined = word.endswith("id") and word[:-2] in NODES | RECORDS | SOURCES | TARGETS
        found += [word[:-2], "id"] if is_joined else [word]
    return tuple(found)


def says(name: str, vocabulary: frozenset[str]) -> bool:
    return not vocabulary.isdisjoint(words(name))


def is_nameless(name: str) -> bool:
    """Whether it is the index that pandas or R wrote."""
    return bool(re.fullmatch(r"|Unnamed: ?\d+(\.\d+)?", name, re.IGNORECASE))


def is_id(name: str) -> bool:
    found = [word for word in words(name) if not word.isdecimal()]
    return bool(found) and (found[-1] in IDS or found[0] == "id")


def is_measure(name: str) -> bool:
    return says(name, MEASURES) and not is_id(name)
