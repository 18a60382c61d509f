"""What a TensorFlow op can do besides computing its outputs."""

import re
from typing import Any

from graphhalf.support.private_tensorflow import op_definition

# TensorFlow marks an op as stateful if it does more than compute. Those listed here touch only
# the memory of the process. Any other stateful op, known or not, is taken to reach outside it.
_HARMLESS = re.compile(
    r"""
    Variable(V2)? | TemporaryVariable | VarHandleOp | _VarHandlesOp | VarIsInitializedOp
    | VariableShape | ReadVariableOp | _ReadVariablesOp | Assign(Add|Sub)?VariableOp
    | Resource(Gather|Scatter|Apply|SparseApply|StridedSliceAssign|CountUpTo).*
    | DestroyResourceOp | DisableCopyOnRead | MutexV2 | MutexLock | ConsumeMutexLock
    | If | While | Case | StatefulPartitionedCall | DeviceIndex | XlaCallModule
    | TensorArray.* | Stack(Push|Pop|Close)?(V2)? | Empty | DeepCopy | GuaranteeConst
    | Random(Uniform|UniformInt|StandardNormal|Shuffle|Gamma|Poisson|PoissonV2|Crop)
    | (Parameterized)?TruncatedNormal | Multinomial | SampleDistortedBoundingBox(V2)?
    | Stateful(Uniform|StandardNormal|TruncatedNormal|RandomBinomial).* | Rng(ReadAnd)?Skip
    | NonDeterministicInts | StatelessRandomGetAlg
    | (Anonymous)?(Mutable)?(Dense)?HashTable(OfTensors)?(V2)? | InitializeTableV2
    | LookupTable(Export|Find|Import|Insert|Remove|Size)V2
    | (Tensor|TensorSlice|Range|Map|Batch|Zip|Reduce)Dataset(V2)? | DatasetToSingleElement
    | CudnnRNN(V2|V3)? | BoostedTrees.* | XlaDequantize
    | Assert | CheckNumerics(V2)? | Print | Timestamp
    | SummaryWriter  # only a handle: other ops open and write its file
    """,
    re.VERBOSE,
)
# These use files, the network or Python, or wait for them, and yet are not marked as stateful.
_UNMARKED = re.compile(
    r"""
    ReadFile | MatchingFiles | ImmutableConst | GenerateVocabRemapping | .*FromTextFile
    | .*Dataset.* | Reader.* | Queue.* | Barrier.* | Debug.* | .*PyFunc.* | Abort
    | XlaCustomCall.* | MlirPassthroughOp
    """,
    re.VERBOSE,
)
# These take a resource, but change none that a model's outputs can depend on.
_LEAVES_VARIABLES = re.compile(
    r"ReadVariableOp|ResourceGather.*|VarIsInitializedOp|VariableShape|ImportEvent"
    r"|InitializeTableFrom.*|.*(Summary|Iterator|Dataset|Rpc|Queue|Reader).*"
)
_DT_RESOURCE = 20


def op_reaches_outside(op: str) -> bool:
    """Returns whether the op may use files, the network or Python.

    An op that TensorFlow does not know cannot run at all, so the answer for it is False.
    """
    if _HARMLESS.fullmatch(op) or (definition := op_definition(op)) is None:
        return False
    return bool(definition.is_stateful or _UNMARKED.fullmatch(op))


def reaches_outside(node: Any) -> bool:
    """Returns whether the node itself, apart from any function that it calls, may reach outside."""
    if "descriptor_source" in node.attr:  # the ops for protobufs can load their schema from a file
        source = node.attr["descriptor_source"].s
        if source not in (b"", b"local://") and not source.startswith(b"bytes://"):
            return True
    return op_reaches_outside(node.op)


def changes_state(op: str) -> bool:
    """Returns whether the op may change a variable, or other state that it is handed."""
    if _LEAVES_VARIABLES.fullmatch(op) or (definition := op_definition(op)) is None:
        return False
    return any(each.is_ref or each.type == _DT_RESOURCE for each in definition.input_arg)


def output_types(node: Any, definition: Any) -> list[int]:
    """Returns the type of each of the node's outputs, given its op's or function's definition."""
    settings = {each.name: each.default_value for each in definition.attr} | dict(node.attr)
    types: list[int] = []
    for output in definition.output_arg:
        if output.type_list_attr:
            types += settings[output.type_list_attr].list.type
        else:
            count = settings[output.number_attr].i if output.number_attr else 1
            types += [output.type or settings[output.type_attr].type] * count
    return types
