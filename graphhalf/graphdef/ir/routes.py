"""Where the values of tensors lie in a serialized GraphDef."""

from graphhalf.support.wire import Routes

TENSOR_CONTENT, FLOAT_VAL = 4, 5

ROUTES: Routes = {
    "graph": {1: "node", 2: "library"},
    "library": {1: "function"},
    "function": {3: "node"},
    "node": {5: "attr entry"},
    "attr entry": {2: "attr value"},
    "attr value": {8: "tensor"},
}
