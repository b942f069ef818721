from agent_tui_sandboxes.network.relay.relay import CHUNK, HEADER, MAX_STREAMS, WINDOW
from agent_tui_sandboxes.shell.runner import connection


async def test_a_reader_that_stops_reading_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MAX_UNREAD", 4 * CHUNK)
    input_pipe = await connection.SharedPipes(tmp_path, tmp_path).input_pipe()
    input_pipe.write(bytes(4 * CHUNK))
    assert not input_pipe.transport.is_closing()
    for _ in range(20):
        input_pipe.write(bytes(CHUNK))
    assert input_pipe.transport.is_closing() and input_pipe.transport.get_write_buffer_size() == 0
    input_pipe.close()


def test_a_relay_that_is_merely_behind_stays_under_the_limit():
    assert MAX_STREAMS * WINDOW * (HEADER.size + CHUNK) < connection.MAX_UNREAD
