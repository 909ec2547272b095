package policy

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// ErrUnchecked marks a pattern that the broker may well accept, but that warren cannot evaluate.
var ErrUnchecked = errors.New("warren cannot evaluate")

// mostSteps bounds the work of matching one name against a pattern with lookarounds.
const mostSteps = 1_000_000

var (
	// lookaround also matches escapes and classes, so that what they hold is not taken for one.
	lookaround = regexp.MustCompile(`(?s)\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?<?[=!]`)
	groups     = map[string]string{"(?=": "_ahead", "(?!": "_ahead_not", "(?<=": "_behind", "(?<!": "_behind_not"}
)

// compile reads one of the broker's PCRE patterns. Package regexp lacks lookarounds, as in the common
// ^(?!amq\.), and engines that have them need a timer goroutine to stop their backtracking. So
// lookarounds are parsed as named groups, and such a pattern is matched on its syntax tree.
func compile(pattern string) (func(name string) (bool, error), error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return func(name string) (bool, error) { return linear.MatchString(name), nil }, nil
	}
	tree, err := syntax.Parse(lookaround.ReplaceAllStringFunc(pattern, func(token string) string {
		if name, ok := groups[token]; ok {
			return "(?P<" + name + ">"
		}
		return token
	}), syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		onlyPCRE := []syntax.ErrorCode{syntax.ErrInvalidPerlOp, syntax.ErrInvalidEscape, syntax.ErrInvalidRepeatOp, syntax.ErrInvalidRepeatSize}
		if slices.Contains(onlyPCRE, bad.Code) {
			return nil, fmt.Errorf("its pattern has %.80q, which %w", bad.Expr, ErrUnchecked)
		}
		return nil, fmt.Errorf("its pattern %.80q is not a regular expression (%s)", pattern, bad.Code)
	}
	tree = tree.Simplify()
	return func(name string) (bool, error) {
		m := matcher{name: []rune(name), known: map[attempt]*big.Int{}}
		found := false
		for at := 0; at <= len(m.name) && !found; at++ {
			found = m.ends(tree, at).Sign() != 0
		}
		if m.steps > mostSteps {
			return false, fmt.Errorf("its pattern is so intricate that %w it", ErrUnchecked)
		}
		return found, nil
	}, nil
}

// matcher tries each part of a pattern once at each position, so it never backtracks.
type matcher struct {
	name  []rune
	known map[attempt]*big.Int
	steps int
}

type attempt struct {
	re *syntax.Regexp
	at int
}

// ends returns, as bits, the positions at which a match that begins at the given one can end.
func (m *matcher) ends(re *syntax.Regexp, at int) *big.Int {
	if m.steps++; m.steps > mostSteps {
		return new(big.Int)
	}
	if m.known[attempt{re, at}] == nil {
		ends := m.try(re, at)
		m.known[attempt{re, at}] = ends
	}
	return m.known[attempt{re, at}]
}

func (m *matcher) try(re *syntax.Regexp, at int) *big.Int {
	ends := new(big.Int)
	switch re.Op {
	case syntax.OpConcat:
		ends.SetBit(ends, at, 1)
		for _, sub := range re.Sub {
			ends = m.extend(new(big.Int), ends, sub)
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			ends.Or(ends, m.ends(sub, at))
		}
	case syntax.OpQuest:
		ends.SetBit(m.ends(re.Sub[0], at), at, 1)
	case syntax.OpStar:
		m.extend(ends, ends.SetBit(ends, at, 1), re.Sub[0])
	case syntax.OpPlus:
		m.extend(ends, ends.Set(m.ends(re.Sub[0], at)), re.Sub[0])
	case syntax.OpCapture:
		return m.group(re, at)
	default:
		if width, ok := m.leaf(re, at); ok {
			ends.SetBit(ends, at+width, 1)
		}
	}
	return ends
}

// extend adds the ends of re from each of the starts. With one set as both, it repeats re.
func (m *matcher) extend(ends, starts *big.Int, re *syntax.Regexp) *big.Int {
	for at := range len(m.name) + 1 {
		if starts.Bit(at) == 1 {
			ends.Or(ends, m.ends(re, at))
		}
	}
	return ends
}

func (m *matcher) group(re *syntax.Regexp, at int) *big.Int {
	found := false
	kind, negated := strings.CutSuffix(re.Name, "_not")
	switch kind {
	case "_ahead":
		found = m.ends(re.Sub[0], at).Sign() != 0
	case "_behind":
		for from := at; from >= 0 && !found; from-- {
			found = m.ends(re.Sub[0], from).Bit(at) == 1
		}
	default:
		return m.ends(re.Sub[0], at)
	}
	ends := new(big.Int)
	if found != negated {
		ends.SetBit(ends, at, 1)
	}
	return ends
}

// leaf matches a part that has no parts. Names hold no line breaks.
func (m *matcher) leaf(re *syntax.Regexp, at int) (width int, ok bool) {
	rest := m.name[at:]
	inWord := func(i int) bool { return i >= 0 && i < len(m.name) && syntax.IsWordChar(m.name[i]) }
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune), slices.EqualFunc(re.Rune, rest[:min(len(rest), len(re.Rune))], func(a, b rune) bool {
			return a == b || re.Flags&syntax.FoldCase != 0 && unicode.ToLower(a) == unicode.ToLower(b)
		})
	case syntax.OpCharClass:
		for span := range slices.Chunk(re.Rune, 2) {
			ok = ok || len(rest) > 0 && span[0] <= rest[0] && rest[0] <= span[1]
		}
		return 1, ok
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 1, len(rest) > 0
	case syntax.OpBeginText, syntax.OpBeginLine:
		return 0, at == 0
	case syntax.OpEndText, syntax.OpEndLine:
		return 0, len(rest) == 0
	case syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return 0, (inWord(at-1) != inWord(at)) == (re.Op == syntax.OpWordBoundary)
	default:
		return 0, re.Op == syntax.OpEmptyMatch
	}
}
