import json
import os
import random
import sys
from pathlib import Path

import pytest

from tests.importers.document_samples import docx, item, numbering, paragraph, pdf, row
from tests.search.toys import Toy, said
from wellkept import InvalidInput, LimitExceeded, MissingExtra, SecretRefused
from wellkept.importers import import_file

DEPOSIT, NOTICE = "The deposit is 1,800 euros.", "The notice period is three months."
KEY = "sk-" + "a1B2c3D4" * 4
LEASES = {
    "lease.docx": docx(
        paragraph("Deposit", "Heading1"),
        paragraph(DEPOSIT),
        paragraph("Leaving", "Heading2"),
        paragraph(NOTICE),
    ),
    "lease.html": f"<script>notice()</script><h1>Deposit</h1><p>{DEPOSIT}<h2>Leav<b>ing</b></h2><p>{NOTICE}",
    "lease.md": f"---\nkind: lease\n---\n# Deposit\n{DEPOSIT}\n```\n# code\n```\n\n*Leaving*\n---\n{NOTICE}",
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bo(open_memory):
    return open_memory("memory://").user("bo")


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def stored(space):
    return {each.path.removeprefix("documents/"): space.notes.read(each.path) for each in space.notes.list()}


def test_a_hit_names_its_file_and_page(bo):
    report = import_file(bo, save("lease.pdf", pdf(DEPOSIT, "", NOTICE)))
    hit = bo.recall("notice period")[0]
    assert (hit.path, hit.text) == ("documents/lease.pdf/page 3", NOTICE)
    assert (hit.metadata["file"], hit.metadata["page"]) == ("lease.pdf", 3)
    assert (report.added, report.left_out) == (1, {"pages_without_text": 1})


@pytest.mark.parametrize("name", LEASES)
def test_a_hit_names_its_file_and_heading(bo, name):
    import_file(bo, save(name, LEASES[name]))
    [hit] = bo.recall("notice")
    assert (hit.path, hit.metadata["heading"]) == (f"documents/{name}/Leaving", "Leaving")
    assert NOTICE in hit.text
    assert bo.recall("euros")[0].metadata["heading"] == "Deposit"


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.docx", docx(row("Rent", "900"), paragraph("Due <monthly>")), "Rent | 900\n\nDue <monthly>"),
        ("a.html", "<ul><li>one<li>t<i>wo</i> &amp;\n three</ul><!-- no --><p hidden>no", "one\ntwo & three"),
        ("a.html", "<table><tr><td>a<td>b<tr><td>c<td>d</table><pre>e\n  f</pre>", "a | b\nc | d\n\ne\n  f"),
        ("a.html", "<table><tr><td>a<td><td>c<td><tr><td><td>e</table>f", "a | | c\n| e\n\nf"),
        ("a.html", "10<sup>3</sup> m<sup>2</sup> on the 1<sup>st</sup>", "10^3 m2 on the 1st"),
        ("a.html", "Rent: <del>100</del><s>150</s><ins>200</ins>", "Rent: 200"),
        ("a.html", '<p style="top:0; DISPLAY: none">no</p>yes<a class="headerlink">#</a>', "yes"),
        (
            "a.html",
            "<ol start=3><li>a<ul><li>b</ul><li hidden>no<li><p>c<li value=9>d<li></ol>e",
            "3. a\n\nb\n\n4. c\n\n9. d\n\ne",
        ),
        (
            "a.html",
            "<ol type=I start=4><li>a<ol type=a><li>b<li>c</ol><li>d</ol>",
            "IV. a\n\na. b\nb. c\n\nV. d",
        ),
        ("a.html", "<ol reversed start=2><li>a<li>b</ol><ol start=x><li>c</ol>", "2. a\n1. b\n\n1. c"),
        ("a.html", "<div>" * 3000 + "deep", "deep"),
        ("a.html", "<li><b>a</b>" * 6000, "\n".join("a" * 6000)),
        ("a.html", '<meta charset="koi8-r">Привет'.encode("koi8-r"), "Привет"),
        ("a.txt", "Café\r\ncrème".encode("utf-16"), "Café\ncrème"),
        ("a.txt", "The rent is £900 a month.".encode("cp1252"), "The rent is £900 a month."),
        ("a.txt", "\x1b[32mPassed\x1b[0m", "Passed"),
        ("a.TXT", "[2026-01-01] Ada: hello", "[2026-01-01] Ada: hello"),
        ("a.md", "[![badge](b.svg)](c)", "[![badge](b.svg)](c)"),
    ],
    ids=range(18),
)
def test_a_file_is_read_as_a_person_sees_it(bo, name, content, text):
    import_file(bo, save(name, content))
    assert stored(bo) == {name: text}


def test_words_lists_keep_the_numbers_that_word_shows(bo):
    levels = numbering(("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)"), ("bullet", "o"))
    blocks = [item("A"), item("B", level=1), paragraph("C"), item("D", level=1), item("E", level=2)]
    blocks += [
        item("F", level=3),
        item("G"),
        item("H", level=1),
        item("I", num=0),
        item("J", 2),
        item("K", 2),
    ]
    import_file(bo, save("a.docx", docx(*blocks, numbering=levels)))
    lines = [*filter(None, stored(bo)["a.docx"].split("\n"))]
    assert lines == ["1. A", "1.1 B", "C", "1.2 D", "(a) E", "F", "2. G", "2.1 H", "I", "7. J", "8. K"]


def test_a_heading_that_its_style_numbers_is_found_by_its_number(bo):
    numbered = '<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>'
    style = f'<w:style w:type="paragraph" w:styleId="Heading1">{numbered}</w:style>'
    blocks = [
        paragraph(each, "Heading1") + paragraph("Agreed.")
        for each in ("Rent", "Keys", "Pets", "Noise", "End")
    ]
    import_file(
        bo, save("a.docx", docx(*blocks, numbering=numbering(("decimal", "Clause %1")), styles=style))
    )
    assert bo.recall("clause 4")[0].metadata["heading"] == "Clause 4 Noise"


def test_words_footnotes_are_not_named_after_the_last_heading(bo):
    mark = '<w:p><w:r><w:footnoteReference w:id="2"/></w:r></w:p>'
    blocks = (paragraph("Deposit", "Heading1"), mark, paragraph("Leaving", "Heading1"), paragraph(NOTICE))
    import_file(bo, save("a.docx", docx(*blocks, footnote=DEPOSIT)))
    assert bo.recall("euros")[0].path == "documents/a.docx/Footnotes"


def test_a_word_that_is_hyphenated_at_the_end_of_a_line_is_found(bo):
    import_file(bo, save("a.pdf", pdf("Early termi-\nnation costs extra.")))
    assert len(bo.recall("termination")) == 1


@pytest.mark.parametrize("seed", range(5))
def test_no_word_of_a_document_is_lost_or_repeated_whatever_its_headings(bo, seed):
    rng = random.Random(seed)
    headings = ["# A", "## A", "# A (2)", "# ..", "# a/b\\c", "#", "# " + "long " * 300, "# text", "# \u202e"]
    lines = [rng.choice([*headings, "word " * rng.choice([1, 5000])]) for _ in range(30)]
    import_file(bo, save("a.md", "\n".join(lines)))
    notes = sorted(
        (bo.get(each["id"]) for each in map(json.loads, bo.export()) if "path" in each), key=section
    )
    assert " ".join(each.text for each in notes).split() == " ".join(lines).split()


def section(note):
    return note.metadata["section"]


def test_a_changed_file_replaces_its_text_and_an_unchanged_one_writes_nothing(memory, ada):
    import_file(ada, save("lease.pdf", pdf(DEPOSIT, NOTICE, "No pets.")))
    head = ada._space_store.read().head
    assert import_file(ada, Path("lease.pdf").resolve()).documents[0].status == "unchanged"
    assert ada._space_store.read().head == head
    report = import_file(ada, save("lease.pdf", pdf(DEPOSIT, "Six weeks.")))
    assert (report.added, report.documents[0].status) == (1, "replaced")
    assert stored(ada) == {"lease.pdf/page 1": DEPOSIT, "lease.pdf/page 2": "Six weeks."}
    assert ada.recall("pets months") == []
    memory.user("bo").restore(ada.export())
    assert import_file(memory.user("bo"), "lease.pdf").skipped == 1
    assert memory.check().ok


def test_only_changed_pages_are_embedded_again(open_memory):
    ada = open_memory("memory://", embedder=(toy := Toy())).user("ada")
    for last in ("Old", "New"):
        import_file(ada, save("lease.pdf", pdf(DEPOSIT, last)))
        ada.flush()
    assert toy.seen[-3:] == [DEPOSIT, "Old", "New"]


def test_a_file_can_gain_and_lose_its_headings(open_memory):
    memory = open_memory("memory://")
    for text, names in [
        ("Hi", ["a.md"]),
        ("# A\nx\n# B\ny", ["a.md/A", "a.md/B"]),
        ("# B\ny", ["a.md/B"]),
        ("Hi", ["a.md"]),
    ]:
        import_file(memory.user("ada"), save("a.md", text))
        assert (list(stored(memory.user("ada"))), memory.check().problems) == (names, [])


def test_files_of_one_name_and_a_users_own_notes_do_not_overwrite_each_other(bo):
    bo.notes.write("documents/plan.txt", "Mine")
    for name in ("work/2026/plan.txt", "home/2026/plan.txt"):
        import_file(bo, save(name, name))
    save("home/2026/plan.txt", "Changed")
    import_file(bo, "home")
    assert stored(bo) == {
        "plan.txt": "Mine",
        "2026/plan.txt": "work/2026/plan.txt",
        "home/2026/plan.txt": "Changed",
    }
    import_file(bo, save("a.md", "# A\nx"))
    bo.notes.write("documents/a.md/B", "Mine")
    with pytest.raises(InvalidInput, match="in the way"):
        import_file(bo, save("a.md", "# B\ny"))


BAD = {
    "scan.pdf": (pdf("", ""), "OCR"),
    "locked.pdf": (pdf(DEPOSIT, password="secret"), "encrypted"),
    "cut.pdf": (pdf(DEPOSIT)[:300], "damaged"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "old.doc": (b"\xd0\xcf\x11\xe0\xa1\xb1", "as .docx"),
    "cut.docx": (LEASES["lease.docx"][:200], "damaged"),
    "empty.txt": (b"", "empty"),
    "binary.txt": (bytes(range(256)), "not text"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_a_clear_error_and_its_earlier_text_stays(bo, name):
    import_file(bo, save(name, pdf(DEPOSIT)))
    with pytest.raises(InvalidInput, match=f"{name} was not imported. .*{BAD[name][1]}"):
        import_file(bo, save(name, BAD[name][0]))
    assert list(stored(bo).values()) == [DEPOSIT]


def test_a_pdf_that_opens_without_a_password_is_read(bo):
    import_file(bo, save("a.pdf", pdf(DEPOSIT, password="")))
    assert list(stored(bo).values()) == [DEPOSIT]


def test_the_rest_of_a_folder_is_imported_without_hidden_files_and_links(wellkept):
    for name, (content, _) in BAD.items():
        save(f"flat/{name}", content)
    for name in (
        "flat/.git/a.txt",
        "flat/.a.md",
        "flat/~$a.docx",
        "flat/node_modules/a.md",
        "flat/a.png",
        "out.txt",
    ):
        save(name, "Hidden")
    save("flat/old/lease.pdf", pdf(DEPOSIT, NOTICE))
    Path("flat/old/loop").symlink_to("..")
    Path("flat/link.txt").symlink_to("../out.txt")
    os.mkfifo("flat/pipe.txt")
    result = wellkept("import", "flat", code=2)
    assert result.stdout.splitlines() == [
        "Added 1 document, as 2 notes at documents/flat/old/lease.pdf.",
        "Left out files that are not documents: 2.",
        "Left out symbolic links: 2.",
        "Could not import 8 files.",
    ]
    assert all(f"Error: flat/{name} was not imported." in result.stderr for name in BAD)
    assert "documents/flat/old/lease.pdf/page 2" in wellkept("recall", "notice").stdout
    assert len(wellkept.json("import", "flat", code=2)["failed"]) == len(BAD)


@pytest.mark.parametrize("name", ["log.txt", "log.md"])
def test_a_transcript_is_still_a_chat_whatever_its_extension(wellkept, name):
    save(name, "\ufeff\n" + json.dumps([said("I play the oboe.")], indent=1))
    report = wellkept.json("import", name, save("a.txt", DEPOSIT))
    assert (report["added"], report["chats"][0]["id"], len(report["documents"])) == (2, "log", 1)


def test_a_document_cannot_be_put_in_a_private_chat(wellkept):
    assert (
        "in no chat" in wellkept("import", save("a.txt", DEPOSIT), "--chat", "c", "--private", code=2).stderr
    )
    assert not Path("store.db").exists()


def test_the_filter_for_secrets_covers_text_and_headings(open_memory):
    save("a.md", f"# Key {KEY}\nUse {KEY}")
    ada = open_memory("memory://", secrets="redact").user("ada")
    import_file(ada, "a.md")
    assert stored(ada) == {"a.md/Key [redacted API key]": "# Key [redacted API key]\nUse [redacted API key]"}
    assert KEY not in "".join(ada.export())
    with pytest.raises(SecretRefused, match=r"a\.md"):
        import_file(open_memory("memory://", secrets="refuse").user("ada"), "a.md")


def test_a_document_expires_whole_counted_from_its_last_change(open_memory, clock):
    memory = open_memory("memory://", retention="10d")
    ada = memory.user("ada")
    import_file(ada, save("a.pdf", pdf(DEPOSIT, "Old")))
    clock.advance(days=6)
    import_file(ada, save("a.pdf", pdf(DEPOSIT, NOTICE)))
    clock.advance(days=6)
    assert len(ada.recall("deposit notice")) == 2
    clock.advance(days=6)
    assert ada.recall("deposit notice") == []
    assert import_file(ada, "a.pdf").added == 1
    clock.advance(days=11)
    assert (memory.sweep().notes, ada.notes.list()) == (2, [])


def test_an_expired_documents_headings_are_not_listed_before_the_sweep(open_memory, clock):
    ada = open_memory("memory://", retention="10d").user("ada")
    import_file(ada, save("letter.md", "# Diagnosis\nAsthma.\n# Treatment\nAn inhaler."))
    ada.notes.write("mine.md", "Mine")
    clock.advance(days=11)
    ada.chat("c").append(said("Hello"))
    assert [each.path for each in ada.notes.list()] == ["mine.md"]
    prompt = str(ada.chat("c").context(budget=1000, notes=True).messages)
    assert "mine.md" in prompt
    assert "Diagnosis" not in prompt
    assert "older." not in prompt


def test_a_documents_pages_do_not_crowd_other_notes_out_of_a_prompts_index(bo):
    bo.notes.write("mine.md", "Mine")
    import_file(bo, save("a.pdf", pdf(*["Text"] * 60)))
    bo.chat("c").append(said("Hello"))
    prompt = str(bo.chat("c").context(budget=2000, notes=True).messages)
    assert ("mine.md" in prompt, prompt.count("a.pdf")) == (True, 1)


def test_files_over_a_limit_are_refused(bo):
    os.truncate(save("huge.pdf", "%PDF-"), 257 * 2**20)
    save("bomb.docx", docx(" " * 33 * 2**20))
    save("many.md", "# A\n" * 10_001)
    save("tags.docx", docx("<a/>" * 2_000_000))
    save("tags.html", "<b>" * 2_000_001)
    save("lines.md", "-\n" * 500_001)
    for name in ("huge.pdf", "bomb.docx", "many.md", "tags.docx", "tags.html", "lines.md"):
        with pytest.raises(LimitExceeded, match="limit"):
            import_file(bo, name)
    with pytest.raises(LimitExceeded, match="expand"):
        import_file(bo, save("bomb.pdf", pdf(b" " * 20_000_000)))
    assert bo.notes.list() == []


def test_a_missing_library_says_what_to_install(bo, monkeypatch):
    save("a.pdf", pdf(DEPOSIT))
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(MissingExtra, match=r"\[documents\]"):
        import_file(bo, "a.pdf")


@pytest.mark.parametrize("name", ["lease.txt", "lease.pdf"])
def test_a_prompt_quotes_both_answers_from_one_lease_and_masks_its_credentials(bo, name):
    clauses = [f"Clause {number}: the tenant keeps room {number} clean and aired.\n" for number in range(600)]
    pages = ["".join(clauses[start : start + 30]) for start in range(0, 600, 30)]
    pages[1] += f"{DEPOSIT} Pay with {KEY}\n"
    pages[4] += f"{NOTICE}\n"
    import_file(bo, save(name, pdf(*pages) if name == "lease.pdf" else "".join(pages)))
    bo.chat("c").append(said("What is the deposit, and the notice period?"))
    prompt = bo.chat("c").context(budget=1500).messages[-1]["content"]
    assert (DEPOSIT in prompt, NOTICE in prompt, KEY in prompt) == (True, True, False)
    assert f"document {name}, {'page 5' if name == 'lease.pdf' else 'text'}:" in prompt
