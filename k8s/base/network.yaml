# Dask runs code for whoever reaches it. Everything in the namespace is closed but these paths.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask
spec:
  podSelector: &dask
    matchLabels: {dask.org/cluster-name: alignflow}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: *dask
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: client}
      ports:
        - {port: 8786}
    - from:  # The operator asks the scheduler which workers to retire.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - {port: 8786}
        - {port: 8787}
  egress:
    - to:
        - podSelector: *dask
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prefect
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: prefect}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: client}
      ports:
        - {port: 4200}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: client
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: client}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {dask.org/cluster-name: alignflow, dask.org/component: scheduler}
      ports:
        - {port: 8786}
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: prefect}
      ports:
        - {port: 4200}
---
# HTTPS to any address, which suits a cloud's object store. Narrow it in an overlay.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: storage
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [prefect]}
      - {key: dask.org/component, operator: NotIn, values: [scheduler]}
  policyTypes: [Egress]
  egress:
    - ports:
        - {port: 443}
