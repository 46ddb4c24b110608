"""From logits to probabilities and tokens, as graphs, so that their arithmetic is pinned too."""

from .._compiler import InMemory
from .graph import F32, F64, I64, Graph, Value


def describe_log_softmax(vocabulary: int) -> InMemory:
    graph = Graph()
    graph.output("log_probs", graph.input("logits", F32, ["rows", vocabulary]).op("LogSoftmax"))
    return graph.source("log_softmax")


def _count(conditions: Value) -> Value:
    return conditions.to(I64).reduce("Sum", 0)


def describe_sampler(vocabulary: int) -> InMemory:
    """Tokens lie end to end by falling logit, then by number, and one uniform draw picks one."""
    graph = Graph()
    logits = graph.input("logits", F32, [vocabulary])
    temperature = graph.input("temperature", F32, [1])
    top_k, top_p = graph.input("top_k", I64, [1]), graph.input("top_p", F64, [1])
    logits, tokens = graph.ops("TopK", [logits, graph.integers(vocabulary)], [F32, I64])
    weights = ((logits - logits.slice(0, 0, 1)) / temperature).op("Exp")
    ends = weights.to(F64).op("CumSum", graph.constant(0, I64))
    last = _count(ends < top_p * ends.op("Gather", top_k - 1)).op("Min", top_k - 1)
    point = graph.op("RandomUniform", [], F64, shape=[1], dtype=F64) * ends.op("Gather", last)
    graph.output("token", tokens.op("Gather", _count(ends <= point).op("Min", last)))
    return graph.source("sampler")
