package file

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/internal/spell"
)

// The top-level fields of a definitions file.
var (
	appliedSections = []string{"exchanges", "queues", "bindings", "policies"}
	skippedSections = []string{"users", "vhosts", "permissions", "topic_permissions", "parameters", "global_parameters", "limits"}
	exportNotes     = []string{
		"rabbit_version", "rabbitmq_version", "product_name", "product_version", "rabbitmq_definition_format",
		"original_cluster_name", "original_vhost_name", "explanation", "metadata", "description",
	}
)

// isDefinitions looks for what only a definitions file has.
func isDefinitions(top object) bool {
	quiet := decoder{reported: map[Problem]bool{}}
	hasField := func(name string) func(*yaml.Node) bool {
		return func(n *yaml.Node) bool { return quiet.object(n, "").has(name) }
	}
	return slices.ContainsFunc(top.fields, func(f field) bool {
		switch {
		case f.name == "bindings":
			return len(f.node.Content) == 0 || slices.ContainsFunc(f.node.Content, hasField("destination"))
		case slices.Contains(appliedSections, f.name):
			return slices.ContainsFunc(f.node.Content, hasField("vhost"))
		}
		return slices.Contains(skippedSections, f.name) || strings.HasPrefix(f.name, "rabbit") && slices.Contains(exportNotes, f.name)
	})
}

// importer reads a definitions file.
type importer struct {
	*decoder
	vhosts map[string]*vhost
	// defaultTypes holds the vhosts' default queue types.
	defaultTypes map[string]string
	skipped      []Skipped
	extraFields  map[string]bool
	ownPieces    int
	// firstWithoutVhost is a line.
	firstWithoutVhost int
}

type vhost struct {
	contents
	described map[route.Dest]*spec.Common
}

func (d *decoder) definitions(top object) *File {
	im := importer{decoder: d, vhosts: map[string]*vhost{}, defaultTypes: map[string]string{}, extraFields: map[string]bool{}}
	for _, f := range im.known(top, slices.Concat(appliedSections, skippedSections, exportNotes), nil).fields {
		if slices.Contains(skippedSections, f.name) {
			im.skipSection(f)
		}
	}
	each := func(section, what string, names []string, native []string, read func(object, string, int)) {
		if f, ok := top.get(section); ok {
			for _, item := range d.list(f) {
				o, name := d.object(item.node, what), ""
				if f, ok := o.get("vhost"); ok {
					name = d.text(f)
				}
				if name == "" {
					im.firstWithoutVhost = cmp.Or(im.firstWithoutVhost, item.line)
				}
				o.fields = slices.DeleteFunc(o.fields, func(f field) bool { return f.name == "vhost" || isNull(f.node) })
				read(im.known(o, append(names, "vhost"), native), name, item.line)
			}
		}
	}
	each("exchanges", "an exchange", definedExchange.names(), exchangeFields.names(), im.exchange)
	each("queues", "a queue", definedQueue.names(), queueFields.names(), im.queue)
	each("bindings", "a binding", definedBinding.names(), bindingFields.names(), im.binding)
	each("policies", "a policy", policyFields.names(), nil, func(o object, name string, line int) {
		d.policy(o, line, &im.vhost(name).contents)
	})
	return im.file()
}

// known drops the fields that are not among names. Brokers and tools add fields of their own, which
// are listed as skipped; but one that looks misspelt, or belongs to warren's format, is an error.
func (im *importer) known(o object, names, native []string) object {
	o.fields = slices.DeleteFunc(slices.Clone(o.fields), func(f field) bool {
		if slices.Contains(names, f.name) {
			return false
		}
		switch _, misspelt := spell.Nearest(f.name, names); {
		case slices.Contains(native, f.name) && f.name != "exclusive":
			im.fail(f.line, fmt.Sprintf("%q belongs to warren's format, but this reads as a RabbitMQ definitions file", f.name),
				`remove it; or remove every "vhost", and each top-level field but exchanges, queues and policies`)
		case misspelt:
			im.fail(f.line, fmt.Sprintf("%s has no field %.80q", o.what, f.name), suggest(f.name, names))
			o.line = 0 // so that the right name is not reported missing as well
		default:
			im.extraFields[f.name] = true
		}
		return true
	})
	return o
}

func (im *importer) skipSection(f field) {
	if len(f.node.Content) == 0 {
		return
	}
	text := strings.ReplaceAll(f.name, "_", " ")
	if f.node.Kind == yaml.SequenceNode {
		var names []string
		for _, item := range im.list(f) {
			o := im.object(item.node, "an entry of "+f.name)
			name := textOf(o, "name") // and nothing else, since users and parameters hold passwords
			names = append(names, cmp.Or(name, textOf(o, "user"), textOf(o, "vhost")))
			if f.name == "vhosts" {
				kind := textOf(o, "default_queue_type")
				if metadata, ok := o.get("metadata"); ok && kind == "" {
					kind = textOf(im.object(metadata.node, `"metadata"`), "default_queue_type")
				}
				im.defaultTypes[name] = kind
			}
		}
		if text = fmt.Sprintf("%s (%s)", text, some(names)); f.name == "vhosts" {
			text = "the creation and settings of " + text
		}
	}
	im.skipped = append(im.skipped, Skipped{f.name, text})
}

func textOf(o object, name string) string {
	if f, ok := o.get(name); ok {
		return f.node.Value
	}
	return ""
}

func (im *importer) vhost(name string) *vhost {
	if im.vhosts[name] == nil {
		im.vhosts[name] = &vhost{described: map[route.Dest]*spec.Common{}}
	}
	return im.vhosts[name]
}

func (im *importer) file() *File {
	names := slices.Sorted(maps.Keys(im.vhosts))
	f := &File{Name: im.name}
	switch {
	case len(names) == 1:
		f = im.vhosts[names[0]].file(im.name)
	case len(names) > 1 && names[0] == "":
		im.fail(im.firstWithoutVhost, `this entry has no "vhost", though others do`, "add it")
	case len(names) > 1:
		undecided := contents{Part: spec.Part{Problems: spec.Problems{{
			Where: im.name, Text: fmt.Sprintf("the file describes several vhosts (%s): pick one with File.ForVhost", some(names)),
		}}}}
		f = undecided.file(im.name)
		f.byVhost = map[string]*File{}
		for name, v := range im.vhosts {
			f.byVhost[name] = v.file(im.name)
		}
	}
	if len(names) > 0 && names[0] != "" {
		f.Vhosts = names
	}
	f.Skipped = slices.SortedFunc(slices.Values(im.skipped), func(a, b Skipped) int { return strings.Compare(a.Kind, b.Kind) })
	if len(im.extraFields) > 0 {
		f.Skipped = append(f.Skipped, Skipped{"field", fmt.Sprintf("fields that warren does not know (%s)", some(slices.Sorted(maps.Keys(im.extraFields))))})
	}
	if im.ownPieces > 0 {
		f.Skipped = append(f.Skipped, Skipped{"own pieces", fmt.Sprintf(
			"%d exchanges, queues and bindings of warren's own (`warren export` writes them as delay: and work:)", im.ownPieces)})
	}
	return f
}
