"""What Camunda 7's clients need beyond the public operations. `engine.camunda` is a `service.CamundaService`."""
