// Compiling and running conditions as CEL programs.

package model

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	_ "time/tzdata" // so that a condition can name a time zone on a system that has none

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/types/known/structpb"
)

// maxConditionCost is OpenFGA's limit on one evaluation, in CEL's units.
const maxConditionCost = 100

// A program is a compiled expression. Metering costs more than most expressions do, so it is left out where the limit is out of reach.
type program struct {
	metered, unmetered cel.Program
	// small is the size that every argument must be below, for unmetered to be used.
	small uint64
}

// lazyProgram compiles a condition to a program that takes parameters already cast. The program is nil
// if the condition needs more than standard CEL, as with OpenFGA's ipaddress type.
func lazyProgram(source *openfgav1.Condition) func() *program {
	return sync.OnceValue(func() *program {
		var variables []cel.EnvOption
		for name, declared := range source.GetParameters() {
			typ := celType(declared)
			if typ == nil {
				return nil
			}
			variables = append(variables, cel.Variable(name, typ))
		}
		env, err := cel.NewEnv(variables...)
		if err != nil {
			return nil
		}
		checked, issues := env.Compile(source.GetExpression())
		if issues.Err() != nil {
			return nil
		}
		p := &program{small: smallSize(env, checked)}
		if p.metered, err = env.Program(checked, cel.EvalOptions(cel.OptOptimize), cel.CostLimit(maxConditionCost)); err != nil {
			return nil
		}
		if p.unmetered, err = env.Program(checked, cel.EvalOptions(cel.OptOptimize)); err != nil {
			return nil
		}
		return p
	})
}

// smallSize returns a size such that arguments below it keep the expression within the limit on cost. It is 0 if none is known.
func smallSize(env *cel.Env, checked *cel.Ast) uint64 {
	sizes := []uint64{math.MaxUint64, 512, 256, 128, 64, 32, 16, 8}
	if len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind))) > 0 {
		sizes = sizes[:1] // a macro has variables of its own, which may be larger than any parameter
	}
	for _, size := range sizes {
		if estimate, err := env.EstimateCost(checked, variablesUpTo(size)); err == nil && estimate.Max <= maxConditionCost {
			return size
		}
	}
	return 0
}

var celScalars = map[openfgav1.ConditionParamTypeRef_TypeName]*cel.Type{
	openfgav1.ConditionParamTypeRef_TYPE_NAME_BOOL:      cel.BoolType,
	openfgav1.ConditionParamTypeRef_TYPE_NAME_STRING:    cel.StringType,
	openfgav1.ConditionParamTypeRef_TYPE_NAME_INT:       cel.IntType,
	openfgav1.ConditionParamTypeRef_TYPE_NAME_UINT:      cel.UintType,
	openfgav1.ConditionParamTypeRef_TYPE_NAME_DOUBLE:    cel.DoubleType,
	openfgav1.ConditionParamTypeRef_TYPE_NAME_DURATION:  cel.DurationType,
	openfgav1.ConditionParamTypeRef_TYPE_NAME_TIMESTAMP: cel.TimestampType,
}

func celType(declared *openfgav1.ConditionParamTypeRef) *cel.Type {
	if len(declared.GetGenericTypes()) == 0 {
		return celScalars[declared.GetTypeName()]
	}
	switch element := celType(declared.GetGenericTypes()[0]); {
	case element == nil:
		return nil
	case declared.GetTypeName() == openfgav1.ConditionParamTypeRef_TYPE_NAME_LIST:
		return cel.ListType(element)
	default:
		return cel.MapType(cel.StringType, element)
	}
}

// variablesUpTo makes a cost estimate hold for variables of up to a size, whose elements have any size.
type variablesUpTo uint64

func (most variablesUpTo) EstimateSize(node cost.AstNode) *cost.SizeEstimate {
	if most == math.MaxUint64 || node.Expr() == nil || node.Expr().Kind() != ast.IdentKind {
		return nil
	}
	return &cost.SizeEstimate{Max: uint64(most)}
}

func (variablesUpTo) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// deadlineParameter returns X if the condition is "now < X" over two timestamps and has no other parameter.
func deadlineParameter(source *openfgav1.Condition) string {
	left, right, _ := strings.Cut(source.GetExpression(), "<")
	left, right = strings.TrimSpace(left), strings.TrimSpace(right)
	parameters := source.GetParameters()
	if left != clock || right == clock || len(parameters) != 2 ||
		celType(parameters[left]) != cel.TimestampType || celType(parameters[right]) != cel.TimestampType {
		return ""
	}
	return right
}

// A call is one evaluation of a condition, and its CEL activation.
type call struct {
	Bound
	supplied []argument
}

func (c *call) argument(i int) argument {
	if c.fixed[i].typed != nil {
		return c.fixed[i]
	}
	return c.supplied[i]
}

func (c *call) ResolveName(name string) (any, bool) {
	i := slices.Index(c.Condition.parameters, name)
	if i < 0 {
		return nil, false
	}
	return c.argument(i).typed, true
}

func (*call) Parent() cel.Activation { return nil }

func (c *call) run() (bool, error) {
	program := c.Condition.program()
	if program == nil {
		fields := make(map[string]*structpb.Value, len(c.fixed))
		for i, name := range c.Condition.parameters {
			fields[name] = c.argument(i).raw
		}
		return c.Condition.evaluate(fields)
	}
	chosen, largest := program.metered, uint64(0)
	for i := range c.fixed {
		largest = max(largest, c.argument(i).size())
	}
	if largest < program.small {
		chosen = program.unmetered
	}
	result, _, err := chosen.Eval(c)
	if err != nil {
		return false, fmt.Errorf("condition %s: %w", c.Condition.Name, err)
	}
	return result == types.True, nil
}
