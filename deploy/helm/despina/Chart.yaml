apiVersion: v2
name: despina
description: An inference server for ONNX models, with Triton's protocols
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.26.0-0"
