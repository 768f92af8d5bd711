import numpy as np

from ventrax.studies._work import Unit


def test_a_unit_with_any_byte_changed_is_whole_or_recomputed(tmp_path):
    unit = Unit(tmp_path, "rdm", "key")
    unit.save({"rdm": np.arange(50.0), "note": np.asarray("é")})
    whole, outcomes = unit.path.read_bytes(), set()
    for at in range(0, len(whole), 11):
        unit.path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x5A]) + whole[at + 1 :])
        arrays = unit.load()
        outcomes.add(arrays and (tuple(arrays["rdm"]), str(arrays["note"])))
    assert outcomes - {(tuple(range(50)), "é")} == {None}
