from tests.faults import Faulty
from tests.talk import user


def test_forgetting_an_id_that_is_gone_does_not_read_every_chat(open_memory):
    backend = Faulty("memory://")
    ada = open_memory(backend).user("ada")
    ada.chat("a").append(user("Hello"))
    ada.flush()
    operations = []
    backend.after = operations.append
    assert not ada.forget("0123456789abcdef0123").total
    few = operations.count("scan")
    for number in range(300):
        ada.chat(str(number)).append({"role": "assistant", "content": "Hello"})
    ada.flush()
    operations.clear()
    ada.forget("0123456789abcdef0123")
    assert operations.count("scan") == few
