"""Calls that have no preset. As a script, an adapter for releases of NumPy too old for --python."""

import sys

import numpy as np


def fit_xarray_polynomial(t, b, degree, weights):
    import xarray

    data = xarray.DataArray(b[:, None], {"t": t}, ["t", "series"])
    return data.polyfit("t", degree, w=np.sqrt(weights)).polyfit_coefficients.values[::-1]


if __name__ == "__main__":
    for line in sys.stdin:
        tag, number, dtype, _, m, n, k, *tokens = line.split()
        m, n, k, wire_dtype = int(m), int(n), int(k), np.dtype(dtype).newbyteorder(">")
        values = np.frombuffer(bytes.fromhex("".join(tokens)), wire_dtype).astype(dtype)
        A, b = values[: m * n].reshape(m, n), values[m * n :].reshape((m, k) if k else m)
        try:
            x = np.linalg.lstsq(A, b, rcond=1e-15 * max(m, n))[0].astype(wire_dtype).tobytes().hex()
            print(tag, number, "ok", *(x[i : i + 16] for i in range(0, len(x), 16)), flush=True)
        except Exception as error:
            print(tag, number, "error", type(error).__name__, error, flush=True)
