<?xml version="1.0" encoding="UTF-8"?>
<process-definition xmlns="urn:jbpm.org:jpdl-3.2" name="loan">
  <start-state name="applied">
    <transition to="credit check"/>
  </start-state>

  <!-- A state proxy: one class on both events. -->
  <state name="credit check">
    <event type="node-enter"><action class="com.acme.CreditCheck"/></event>
    <event type="node-leave"><action class="com.acme.CreditCheck"/></event>
    <timer duedate="10 minutes" transition="review"/>
    <transition name="approve" to="pay out"/>
    <transition name="review" to="review"/>
  </state>

  <state name="review">
    <transition name="approve" to="pay out"/>
    <transition name="refuse" to="refused"/>
  </state>

  <node name="pay out">
    <action class="org.jboss.soa.esb.services.jbpm.actionhandlers.EsbActionHandler">
      <esbCategoryName>Bank</esbCategoryName>
      <esbServiceName>Transfer</esbServiceName>
      <bpmToEsbVars><mapping bpm="amount" esb="amount"/></bpmToEsbVars>
      <esbToBpmVars><mapping esb="body.transfer" bpm="transfer"/></esbToBpmVars>
    </action>
    <transition to="paid"/>
  </node>

  <end-state name="paid"/>
  <end-state name="refused"/>
</process-definition>
