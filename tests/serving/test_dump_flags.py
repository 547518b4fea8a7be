"""`despina serve --dump`."""

import numpy as np
from dump_files import read_files
from serving_harness import add_model, serve, wait_until

NEGATE = "g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }"


def ask(server, model, count):
    for index in range(count):
        x = np.full((1, 2), index, np.float32)
        assert (server.infer("http", model, {"x": x})["y"] == -x).all()


def test_a_sample_of_one_models_runs_is_dumped(despina_bin, tmp_path):
    add_model(tmp_path / "models", "chosen", NEGATE, version=7)
    add_model(tmp_path / "models", "other", NEGATE)
    flags = ["--dump", tmp_path / "dumps", "--dump-model=chosen", "--dump-every=3"]
    with serve(despina_bin, "--model-repository", tmp_path / "models", *flags) as server:
        ask(server, "other", 2)
        ask(server, "chosen", 7)
        server.process.terminate()
        assert server.process.wait() == 0 and "(records: 6)" in server.log
    files = [file for file in read_files(tmp_path / "dumps") if "y" in file.tensors]
    found = {file.path.parent.parts[-3:]: file.tensors["y"][0, 0] for file in files}
    assert found == {("chosen", "7", str(run)): -run for run in [0, 3, 6]}


def test_a_folder_that_cannot_be_written_fails_no_request(despina_bin, tmp_path):
    add_model(tmp_path / "models", "m", NEGATE)
    (tmp_path / "file").touch()
    flags = ["--model-repository", tmp_path / "models", "--dump", tmp_path / "file"]
    with serve(despina_bin, *flags) as server:
        wait_until(lambda: ask(server, "m", 1) or "the dump is incomplete" in server.log)
        ask(server, "m", 5)
        assert server.log.count("the dump is incomplete") == 1
        server.process.terminate()
        assert server.process.wait() == 1
