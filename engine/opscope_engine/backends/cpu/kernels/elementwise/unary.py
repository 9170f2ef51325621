"""Elementwise ops of one input: mathematical functions and activations, and the gates made of them."""

import math
import operator

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import Formula
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.cast import convert
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply, bind_expression, elementwise, expression
from opscope_engine.backends.cpu.kernels.elementwise.programs import Step, Term, constant
from opscope_engine.backends.cpu.operands import BOOL, FLOAT64, dtype_of, numeric
from opscope_engine.backends.cpu.simd import transcendental
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import DType

_OF_ANY_TYPE: dict[str, Formula] = {
    "Abs": abs,
    "BitwiseNot": operator.invert,
    "IsNaN": formulas.is_nan,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Relu": formulas.relu,
    "Sign": formulas.sign,
}

# A formula, and the attributes that are its further arguments.
_OF_FLOATS: dict[str, tuple[Formula, *tuple[str, ...]]] = {
    "Acos": (math.acos,),
    "Acosh": (math.acosh,),
    "Asin": (math.asin,),
    "Asinh": (math.asinh,),
    "Atan": (math.atan,),
    "Atanh": (math.atanh,),
    "Ceil": (np.ceil,),
    "Celu": (formulas.celu, "alpha"),
    "Cos": (math.cos,),
    "Cosh": (math.cosh,),
    "Elu": (formulas.elu, "alpha"),
    "Erf": (transcendental.erf,),
    "Exp": (transcendental.exp,),
    "Expm1": (transcendental.expm1,),
    "Floor": (np.floor,),
    "HardSigmoid": (formulas.hard_sigmoid, "alpha", "beta"),
    "HardSwish": (formulas.hard_swish,),
    "LeakyRelu": (formulas.leaky_relu, "alpha"),
    "Log": (transcendental.log,),
    "Log1p": (math.log1p,),
    "Mish": (formulas.mish,),
    "Reciprocal": (formulas.reciprocal,),
    "Round": (np.rint,),
    "Selu": (formulas.selu, "alpha", "gamma"),
    "Shrink": (formulas.shrink, "bias", "lambd"),
    "Sigmoid": (transcendental.sigmoid,),
    "Sin": (math.sin,),
    "Sinh": (math.sinh,),
    "Softplus": (formulas.softplus,),
    "Softsign": (formulas.softsign,),
    "Sqrt": (math.sqrt,),
    "Swish": (formulas.swish, "alpha"),
    "Tan": (math.tan,),
    "Tanh": (transcendental.tanh,),
    "ThresholdedRelu": (formulas.thresholded_relu, "alpha"),
}

_GELUS = {"none": formulas.gelu, "tanh": formulas.gelu_by_tanh}


@elementwise(*_OF_ANY_TYPE)
def exact(call: Call, dtype: DType, x: Term) -> Step:
    return Step(_OF_ANY_TYPE[call.op], dtype, (x,))


@expression(*_OF_FLOATS)
def function(call: Call, dtype: DType, x: Term) -> Step:
    formula, *attributes = _OF_FLOATS[call.op]
    return Step(formula, dtype, (x, *(constant(call.attrs[name], dtype) for name in attributes)))


@numeric(*_OF_FLOATS)
def bind_function(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    if dtype.kind == "f":
        return bind_expression(call, outputs, context)
    formula, *attributes = _OF_FLOATS[call.op]
    settings = [np.array(call.attrs[name], FLOAT64) for name in attributes]
    return lambda x: convert(context, apply(context, formula, FLOAT64, x.astype(FLOAT64), *settings), dtype)


@elementwise("Gelu")
def gelu(call: Call, dtype: DType, x: Term) -> Step:
    return Step(_GELUS[call.attrs["approximate"]], dtype, (x,))


@numeric("GeGLU", "SwiGLU", when=lambda call: call.attrs.get("approximate", "none") in _GELUS)
def bind_gate(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    if call.op == "GeGLU":
        gate, settings = _GELUS[call.attrs["approximate"]], []
    else:
        gate, settings = formulas.swish, [np.array(call.attrs["alpha"], dtype)]
    return lambda a, b: apply(context, operator.mul, dtype, apply(context, gate, dtype, a, *settings), b)


@numeric("IsInf")
def bind_is_inf(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    # Nothing equals NaN, so it stands for a sign that is not looked for.
    low = np.array(-math.inf if call.attrs["detect_negative"] else math.nan, dtype_of(call.inputs[0]))
    high = np.array(math.inf if call.attrs["detect_positive"] else math.nan, low.dtype)
    return lambda x: apply(context, formulas.is_either, BOOL, x, low, high)
