# Generated ConfigMaps get a suffix, and kustomize does not know where a DaskCluster names them.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: DaskCluster
        path: spec/worker/spec/containers/envFrom/configMapRef/name
