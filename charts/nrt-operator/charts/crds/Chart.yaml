# Helm creates what is in a crds/ folder only if it is missing, and never deletes it. As a subchart it also has a switch.
apiVersion: v2
name: crds
description: The NodeResourceTopology CRD
version: 1.0.0
