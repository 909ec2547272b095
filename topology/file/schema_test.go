package file

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func TestSchemaHasTheReadersFields(t *testing.T) {
	type object struct {
		Properties map[string]struct{ Enum []string }
	}
	var s struct {
		object
		Definitions map[string]object
	}
	require.NoError(t, json.Unmarshal([]byte(Schema()), &s))
	s.Definitions["file"] = s.object
	for name, want := range map[string][]string{
		"file": topFields.names(), "exchange": exchangeFields.names(), "queue": queueFields.names(), "binding": bindingFields.names(),
		"dead_letter": deadLetterFields.names(), "ladder": ladderFields.names(), "policy": policyFields.names(),
	} {
		require.Equal(t, want, slices.Sorted(maps.Keys(s.Definitions[name].Properties)), name)
	}
}

func TestSchemaJudgesFilesAsTheReaderDoes(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile("schema.json")
	require.NoError(t, err)
	everything, err := os.ReadFile("testdata/everything.yaml")
	require.NoError(t, err)
	for text, valid := range map[string]bool{
		string(everything): true,
		"queues: [{name: a, delay: ladder, type: stream}]":   true,
		"queues: [{name: a, ttl: 10}]":                       false,
		"queues: [{name: a, delay: soon}]":                   false,
		"queues: [{name: a, overflow: drop}]":                false,
		"queues: [{name: a, dead_letter: {key: k}}]":         false,
		"queues: [{name: a, bindings: [{key: k}]}]":          false,
		"policies: [{name: a, definition: {max-length: 1}}]": false,
	} {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(text), &value))
		require.Equal(t, valid, compiled.Validate(value) == nil, text)
		d := decoder{reported: map[Problem]bool{}}
		d.native(d.object(d.parse([]byte(text)), "the file"))
		require.Equal(t, valid, len(d.problems) == 0, text)
	}
}
