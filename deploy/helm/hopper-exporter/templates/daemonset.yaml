{{- $probe := .Values.settings.probe.enabled }}
{{- $pods := .Values.settings.kubernetes.enabled }}
{{- $api := include "hopper.asksApiServer" . }}
{{- $capability := ne .Values.capability "none" }}
{{- $nri := include "hopper.nri" . | fromJson }}
{{- $cupti := .Values.cupti | default dict }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "hopper.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "hopper.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "hopper.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "hopper.name" . }}
      automountServiceAccountToken: {{ not (empty $api) }}
      enableServiceLinks: false
      {{- if $probe }}
      # A probe is known by its PID: for its pod, and for the GPUs that it may report on.
      hostPID: true
      {{- end }}
      {{- range $key := list "runtimeClassName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and .Values.gpuNodeLabels (not .Values.affinity) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Values.gpuNodeLabels }}
              {{- $label := splitList "=" . }}
              - matchExpressions:
                  - key: {{ first $label | quote }}
                    {{- if rest $label }}
                    operator: In
                    values: {{ rest $label | toJson }}
                    {{- else }}
                    operator: Exists
                    {{- end }}
              {{- end }}
      {{- end }}
      securityContext:
        {{- if or $probe $pods $capability .Values.privileged }}
        # The host's folders belong to root, and Kubernetes gives a capability to no other user.
        runAsUser: 0
        {{- else }}
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
        {{- with .Values.seLinuxOptions }}
        seLinuxOptions:
          {{- toYaml . | nindent 10 }}
        {{- end }}
      {{- if $cupti.fetch }}
      initContainers:
        {{- include "hopper.fetchCupti" . | nindent 8 }}
      {{- end }}
      containers:
        - name: hopper-exporter
          image: {{ include "hopper.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            # Every GPU, without taking one from the scheduler.
            - name: NVIDIA_VISIBLE_DEVICES
              value: {{ .Values.visibleDevices | default "all" }}
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: compute,utility
            {{- if or .Values.privileged (eq .Values.capability "SYS_ADMIN") }}
            - name: NVIDIA_MIG_MONITOR_DEVICES
              value: all
            {{- end }}
            {{- if .Values.driverLibraries }}
            - name: LD_LIBRARY_PATH
              value: /usr/local/nvidia/lib64
            {{- end }}
            - name: HOPPER__LISTEN
              value: "{{ if .Values.ipv6 }}[::]{{ else }}0.0.0.0{{ end }}:{{ .Values.port }}"
            {{- if $api }}
            - name: HOPPER__KUBERNETES__NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - name: HOPPER__WEB__CONFIG_FILE
              value: /etc/hopper-exporter/web.yml
            {{- end }}
            {{- if $cupti.fetch }}
            - name: HOPPER__COUNTERS__LIBRARY
              value: /cupti/libcupti.so.13
            {{- end }}
            {{- with $nri.settings }}
            {{- include "hopper.variables" (dict "prefix" "HOPPER__NRI" "settings" .) | trim | nindent 12 }}
            {{- end }}
            {{- include "hopper.variables" (dict "prefix" "HOPPER" "settings" .Values.settings) | trim | nindent 12 }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          livenessProbe:
            {{- include "hopper.check" (dict "values" .Values "path" "/healthz") | nindent 12 }}
            failureThreshold: 6
          readinessProbe:
            {{- include "hopper.check" (dict "values" .Values "path" "/readyz") | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              {{- if $capability }}
              # The driver keeps the GPU's performance counters for administrators.
              add: [{{ .Values.capability }}]
              {{- end }}
            {{- end }}
          volumeMounts:
            # The control socket stays in the pod, out of the workloads' reach.
            - name: run
              mountPath: /run/hopper-exporter
            - name: tmp
              mountPath: /tmp
            {{- if $probe }}
            - name: probe
              mountPath: /run/hopper-exporter/probe
            {{- end }}
            {{- range $name, $path := $nri.folders }}
            - name: {{ $name }}
              mountPath: {{ quote $path }}
              {{- if ne $name "library" }}
              readOnly: true
              # The runtime mounts and unmounts containers' files below its folders.
              mountPropagation: HostToContainer
              {{- end }}
            {{- end }}
            {{- if $cupti.fetch }}
            - name: cupti
              mountPath: /cupti
              readOnly: true
            {{- end }}
            {{- if $pods }}
            - name: pod-resources
              mountPath: /var/lib/kubelet/pod-resources
              readOnly: true
            {{- end }}
            {{- if .Values.driverLibraries }}
            - name: driver
              mountPath: /usr/local/nvidia/lib64
              readOnly: true
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - name: web
              mountPath: /etc/hopper-exporter
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: run
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        {{- if $probe }}
        - name: probe
          hostPath:
            path: /run/hopper-exporter/probe
            type: DirectoryOrCreate
        {{- end }}
        {{- range $name, $path := $nri.folders }}
        - name: {{ $name }}
          hostPath:
            path: {{ quote $path }}
            # GPU metrics go on where a folder is missing, and `doctor` says what is wrong.
            type: DirectoryOrCreate
        {{- end }}
        {{- if $cupti.fetch }}
        - name: cupti
          emptyDir: {}
        {{- end }}
        {{- if $pods }}
        # The folder and not the socket, which a restarted kubelet makes anew.
        - name: pod-resources
          hostPath:
            path: {{ printf "%s/pod-resources" .Values.kubeletRoot | clean | quote }}
            type: Directory
        {{- end }}
        {{- with .Values.driverLibraries }}
        - name: driver
          hostPath:
            path: {{ quote . }}
            type: Directory
        {{- end }}
        {{- with .Values.webConfigSecret }}
        - name: web
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
