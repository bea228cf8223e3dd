import base64
import time

import pytest

from tests.importers.document_samples import docx, paragraph, pdf
from tests.search.toys import said
from wellkept import Window
from wellkept._memory.attached_documents import UNREAD

DEPOSIT = "I paid a deposit of 1,800 euros."
LEASE = base64.b64encode(pdf("Parties", DEPOSIT)).decode()
WORD = base64.b64encode(docx(paragraph(DEPOSIT))).decode()
PDF = "application/pdf"
URL = f"data:{PDF};base64,{LEASE}"
ANTHROPIC = {"type": "document", "source": {"type": "base64", "media_type": PDF, "data": LEASE}}
OPENAI = {"type": "file", "file": {"filename": "lease.pdf", "file_data": URL}}


def attaching(*blocks):
    return said([{"type": "text", "text": "Read this."}, *blocks])


def found(space):
    return [hit.path.split("/", 2)[2] for hit in space.recall("deposit", type="note")]


@pytest.fixture
def bo(open_memory):
    return open_memory("memory://").user("bo")


@pytest.mark.parametrize(
    ("message", "path"),
    [
        (attaching(OPENAI), "lease.pdf/page 2"),
        (attaching({"type": "input_file", "filename": "lease.pdf", "file_data": LEASE}), "lease.pdf/page 2"),
        (attaching({"type": "input_file", "filename": "a/b.docx", "file_data": WORD}), "a b.docx"),
        (attaching(ANTHROPIC | {"title": "Lease"}), "Lease/page 2"),
        (said([{"type": "tool_result", "tool_use_id": "a", "content": [ANTHROPIC]}]), "document/page 2"),
        ({"role": "user", "parts": [{"inlineData": {"mimeType": PDF, "data": LEASE}}]}, "document/page 2"),
        ({"role": "user", "parts": [{"type": "file", "mediaType": PDF, "url": URL}]}, "document/page 2"),
    ],
)
def test_each_providers_attachment_is_read_behind_the_write(bo, message, path):
    [id] = bo.chat("monday").append(message, metadata={"project": "flat"})
    assert (found(bo), bo.stats().pending["documents"]) == ([], 1)
    bo.flush()
    assert (found(bo), bo.stats().pending["documents"]) == ([path], 0)
    assert bo.recall("deposit", where={"project": "flat"})[0].sources == (id,)
    assert DEPOSIT not in bo.get(id).text


def test_the_text_survives_a_restore_once_and_is_forgotten_with_its_message(memory, ada):
    [id] = ada.chat("monday").append(attaching(OPENAI, OPENAI))
    ada.flush()
    (bo := memory.user("bo")).restore(ada.export())
    bo.flush()
    for space in (ada, bo):
        assert sorted(found(space)) == ["lease.pdf (2)/page 2", "lease.pdf/page 2"]
        assert space.forget(id).notes == 4
        assert (found(space), space.notes.list()) == ([], [])
    assert memory.check().ok


def test_forgetting_a_subject_deletes_the_message_whose_attachment_names_it(bo):
    chat = bo.chat("monday")
    chat.append([attaching(OPENAI), said("Thanks")])
    bo.flush()
    assert {each.type for each in bo.mentions("Page")} == {"note"}  # Only their paths have that word.
    bo.forget(bo.mentions("deposit"))
    assert chat.messages() == [said("Thanks")]
    assert LEASE not in "".join(bo.export())


@pytest.mark.parametrize("how", ["clear", "trim", "end", "expire"])
def test_the_text_leaves_however_its_message_does(bo, clock, how):
    chat = bo.chat("monday", policy=Window(1), retention="session" if how == "end" else "1d")
    chat.append([attaching(OPENAI), said("Thanks")])
    bo.flush()
    assert found(bo)
    clock.advance(days=2) if how == "expire" else getattr(chat, how)()
    assert found(bo) == []


def test_the_text_stays_while_a_fork_has_its_message(bo):
    [id] = bo.chat("monday").append(attaching(OPENAI))
    bo.flush()
    fork = bo.chat("monday").fork(id, "fork")
    bo.chat("monday").clear()
    assert found(bo)
    fork.clear()
    assert found(bo) == []


def test_a_private_chats_documents_are_not_read(bo):
    bo.chat("secret", private=True).append(attaching(OPENAI))
    bo.flush()
    assert bo.notes.list() == []


@pytest.mark.parametrize("case", ["unread", "private", "notes deleted"])
def test_a_subject_is_found_in_a_file_whose_text_is_in_no_note(bo, case):
    broken = {"type": "input_file", "filename": "a.pdf", "file_data": LEASE[:400]}
    [id, _] = bo.chat("monday", private=case == "private").append(
        [attaching(broken, OPENAI), attaching(broken)]
    )
    if case != "unread":
        bo.flush()
        bo.notes.delete("attachments")
    assert [each.id for each in bo.mentions("deposit")] == [id]


def test_a_damaged_attachment_holds_up_no_other(bo, caplog):
    broken = [{"type": "input_file", "filename": "a.pdf", "file_data": data} for data in (LEASE[:400], "é")]
    bo.chat("monday").append([attaching(*broken), attaching(OPENAI)])
    bo.flush()
    assert found(bo) == ["lease.pdf/page 2"]
    assert "It is damaged" in caplog.text


@pytest.mark.parametrize("secrets", ["redact", "refuse"])
def test_secrets_in_an_attachments_text_are_redacted(open_memory, secrets):
    ada = open_memory("memory://", secrets=secrets).user("ada")
    data = base64.b64encode(pdf("Use sk-" + "a1B2c3D4" * 4)).decode()
    ada.chat("c").append(attaching({"type": "input_file", "filename": "a.pdf", "file_data": data}))
    ada.flush()
    assert [ada.notes.read(each.path) for each in ada.notes.list()] == ["Use [redacted API key]"]


def test_documents_that_an_earlier_version_stored_are_read(bo):
    bo.chat("monday").append(attaching(OPENAI))
    bo._space_store.write(lambda tx: tx.state.pop(UNREAD))
    bo.chat("monday").append(said("Hello again"))
    bo.flush()
    assert found(bo) == ["lease.pdf/page 2"]


def test_the_background_reads_them_by_itself(open_memory):
    ada = open_memory("memory://", background=True).user("ada")
    ada.chat("monday").append(attaching(OPENAI))
    deadline = time.monotonic() + 30
    while not found(ada) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found(ada) == ["lease.pdf/page 2"]


def prompt_for(space, question):
    space.flush()
    space.chat("tuesday").append(said(question))
    return space.chat("tuesday").context(budget=1000).messages[-1]["content"]


def test_an_attached_text_is_never_quoted_as_the_persons_words(bo):
    diary = {"type": "text", "media_type": "text/plain", "data": "I lost my deposit.\n" + "More. " * 20}
    bo.chat("monday").append(attaching(OPENAI, {"type": "document", "title": "diary.txt", "source": diary}))
    quoted = [line.rpartition("] ")[2] for line in prompt_for(bo, "What deposit?").splitlines()]
    sources = sorted(line.partition(":")[0] for line in quoted[:-1] if "deposit" in line)
    assert sources == ["attachment diary.txt", "attachment lease.pdf, page 2"]
