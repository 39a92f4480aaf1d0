"""Prints each resource's properties as JSON, once Heat's own engine has resolved and validated them.

Usage: resolve_heat.py TEMPLATE PARAMETERS IDS. The last two are JSON objects; IDS gives each resource its ID.
"""

import json
import sys
from typing import Any
from unittest import mock

from heat.common import identifier
from heat.engine import constraints, environment, node_data, stk_defn, template
from heatclient.common import template_utils


def resolve(path: str, parameters: dict[str, str], ids: dict[str, str]) -> dict[str, Any]:
    files, parsed = template_utils.get_template_contents(template_file=path)
    texts = {url: content.decode() for url, content in files.items()}
    hot = template.Template(parsed, files=texts, env=environment.Environment({"parameters": parameters}))
    hot.validate()
    created = {name: node_data.NodeData(None, name, None, id, {}, "CREATE", "COMPLETE") for name, id in ids.items()}
    stack = stk_defn.StackDefinition(None, hot, identifier.HeatIdentifier("project", "stack", "id"), created)
    stack.parameters.validate()
    resolved = {}
    for name in stack.enabled_rsrc_names():
        definition = stack.resource_definition(name)
        definition.validate()
        properties = definition.properties(hot.env.get_class(definition.resource_type).properties_schema)
        properties.validate()
        resolved[name] = dict(properties)
    return resolved


# A custom constraint asks the cloud whether an image, a flavor or the like exists.
with mock.patch.object(constraints.CustomConstraint, "validate"):
    json.dump(resolve(sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])), sys.stdout)
