import pytest

from cila.database import Database, DatabaseBusy, DiskError
from cila.errors import StateError
from cila.formats import Format

SCHEMA = """
CREATE TABLE notes (text TEXT);
CREATE TABLE total AS SELECT 0 AS notes;
CREATE TRIGGER counted AFTER INSERT ON notes BEGIN UPDATE total SET notes = notes + 1; END;
"""
MIGRATIONS = [lambda db: db.run_script(SCHEMA), lambda db: db.run("UPDATE notes SET text = upper(text)")]


def notebook(path, version=1, migrations=MIGRATIONS, **options):
    return Database(path, Format("notebook", version, "start another"), migrations[:version], **options)


def test_a_migration_runs_once_and_is_all_or_nothing(tmp_path):
    (db := notebook(path := tmp_path / "notes.sqlite")).run("INSERT INTO notes VALUES ('a')")
    db.close()
    with pytest.raises(ZeroDivisionError):
        notebook(path, 2, [None, lambda db: (db.run("DELETE FROM notes"), 1 / 0)])
    (db := notebook(path, 2)).run("INSERT INTO notes VALUES ('b')")
    db.close()
    db = notebook(path, 2)
    assert db.run("SELECT text, notes FROM notes, total") == [("A", 2), ("b", 2)]
    db.close()
    with pytest.raises(StateError, match="format 2, from a later Cila"):
        notebook(path)


def test_a_full_disk_undoes_the_transaction_which_can_then_be_tried_again():
    db = notebook(None, pragmas=["max_page_count = 8"])

    def write():
        with db.transaction():
            db.run("INSERT INTO notes VALUES ('small')")
            with db.transaction():
                db.run("INSERT INTO notes VALUES (?)", "x" * 100_000)

    with pytest.raises(DiskError, match="has room"):
        write()
    assert db.one("SELECT notes FROM total") == 0
    db.run("PRAGMA max_page_count = 1000")
    write()
    assert db.one("SELECT notes FROM total") == 2
    db.close()


def test_an_exclusive_database_opens_without_a_write_and_has_one_owner(tmp_path):
    notebook(path := tmp_path / "notes.sqlite", exclusive=True).close()
    before, db = path.read_bytes(), notebook(path, exclusive=True)
    assert path.read_bytes() == before and not (tmp_path / "notes.sqlite-wal").stat().st_size
    with pytest.raises(DatabaseBusy):
        notebook(path, exclusive=True)
    db.close()


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_damaged_page_is_named(tmp_path, offset):
    notebook(path := tmp_path / "notes.sqlite").close()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 512)
    with pytest.raises(StateError, match=r"notes\.sqlite is damaged"):
        db = notebook(path)
        try:
            db.check_structure()
        finally:
            db.close()
