# Helm never deletes what is in a crds/ folder. Being a subchart gives the folder a switch.
apiVersion: v2
name: crds
description: The NodeResourceTopology CRD
version: 1.0.0
