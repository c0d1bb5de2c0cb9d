"""Spare the tests work that they repeat. Most of them segment one of a few heads.

A dear, pure function is run once for each input, and a later call gets a copy of that result. An
input that differs by one bit is computed afresh, and the code round these functions always runs.
"""

import hashlib
import pickle
import sys
from collections import OrderedDict
from functools import wraps

from hipposeg.longitudinal.pair import compare
from hipposeg.models.onnx_backend import OnnxModel
from hipposeg.pipeline.registration import register

MOST_BYTES = 600e6
results = OrderedDict()  # pickled, the least recently used first


def once(compute, *inputs):
    key = hashlib.sha256(pickle.dumps(inputs)).digest()
    if (known := results.pop(key, None)) is not None:
        results[key] = known
        return pickle.loads(known)
    result = compute()
    results[key] = pickle.dumps(result)
    while sum(map(len, list(results.values()))) > MOST_BYTES:
        results.popitem(last=False)
    return result


def remember(function):
    """Replace it in each module that has it. Those imported later get it from these."""

    @wraps(function)
    def remembering(*arguments, **keywords):
        return once(
            lambda: function(*arguments, **keywords), function.__name__, arguments, keywords
        )

    for name, module in list(sys.modules.items()):
        if name.startswith("hipposeg.") and vars(module).get(function.__name__) is function:
            setattr(module, function.__name__, remembering)


def remember_networks():
    load, run = OnnxModel.__init__, OnnxModel.run

    def loading(model, weights, *others, **keywords):
        load(model, weights, *others, **keywords)
        model.identity = weights.digest, others, keywords

    def running(model, crops):
        return once(lambda: run(model, crops), model.identity, crops)

    OnnxModel.__init__, OnnxModel.run = loading, running


def install():
    remember(register)
    remember(compare)
    remember_networks()


class InProcess:
    """Workers without the cost of starting them. All that they get and give is pickled even so."""

    is_local = True

    def start(self, jobs):
        pass

    def count(self):
        return 1

    def share_out(self, work, jobs):
        for job in jobs:
            sent_work, sent_job = pickle.loads(pickle.dumps((work, job)))
            yield job, pickle.loads(pickle.dumps(sent_work(sent_job)))

    def close(self):
        pass
