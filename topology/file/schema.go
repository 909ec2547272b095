package file

import _ "embed"

//go:embed schema.json
var schema string

// Schema returns the JSON Schema of warren's format, for editors.
func Schema() string { return schema }
