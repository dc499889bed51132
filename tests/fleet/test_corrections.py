from contextlib import closing

from edge_tools.fleet.database import Database


def test_an_item_counts_as_its_latest_correction_says(where):
    def correction(item, revision, **changed):
        return {"id": item, "revision": revision, "label": "ripe", "unsure": False, "void": False, "lot": "a"} | changed

    items = [{"id": name, "label": "green", "unsure": True} for name in ("kept", "moved", "out", "void")]
    corrections = [correction("moved", 2, lot="b"), correction("moved", 1, void=True), correction("out", 1, lot=None)]
    corrections += [correction("void", 1), correction("void", 3, void=True)]
    head = {"journal": "j", "seq": 1}
    with closing(Database(where, create=True)) as database:
        database.add([(("site", "unit"), "corrections", head | {"corrections": corrections})] * 2)
        database.add([(("site", unit), "items", head | {"lot": "a", "items": items}) for unit in ("unit", "other")])
        query = "SELECT id, lot, label, unsure FROM counted_items WHERE unit = '{}' ORDER BY id"
        assert database.query(query.format("unit")) == [
            ("kept", "a", "green", True),
            ("moved", "b", "ripe", False),
            ("out", None, "ripe", False),
        ]
        assert [row[1:] for row in database.query(query.format("other"))] == [("a", "green", True)] * 4
