{{- /* Helm would never upgrade them in crds/. Their annotation keeps it from deleting them. */ -}}
{{ .Files.Get "files/crds.yaml" }}
